#pragma once

// Compiles a loop once for each instruction set, and picks at start-up: one binary serves every
// x86-64 machine. Clang cannot clone templates, and ThreadSanitizer cannot run the resolver.
#if defined(__x86_64__) && !defined(__clang__) && !defined(__SANITIZE_THREAD__)
#define OPDIFF_VECTORISED __attribute__((target_clones("avx2", "default"), flatten))
#else
#define OPDIFF_VECTORISED
#endif

#pragma once

// Marks a function that nvcc compiles for the GPU too.
#ifdef __CUDACC__
#define OPDIFF_PORTABLE __host__ __device__
#else
#define OPDIFF_PORTABLE
#endif

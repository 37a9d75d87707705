#pragma once

#ifdef __CUDACC__
// Marks a function that nvcc compiles for the GPU too.
#define OPDIFF_PORTABLE __host__ __device__
#else
#define OPDIFF_PORTABLE
#endif

#ifdef __CUDA_ARCH__
// Marks a loop that nvcc would unroll in hundreds of kernels, which takes it minutes.
#define OPDIFF_ROLLED _Pragma("unroll 1")
#else
#define OPDIFF_ROLLED
#endif

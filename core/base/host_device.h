#pragma once

// Marks a small function that the CPU and the CUDA kernels share.
#ifdef __CUDACC__
#define INFER_DIST_HOST_DEVICE_INLINE __host__ __device__ inline
#else
#define INFER_DIST_HOST_DEVICE_INLINE inline
#endif

/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/* The part of the CUDA driver API that the load uses. Every function returns 0 or an error number. */
#pragma once
#include <stddef.h>

#define CONTEXT_BLOCKING_SYNC 4

typedef unsigned long long device_address;
typedef struct CUctx_st *cuda_context;
typedef struct CUmod_st *cuda_module;
typedef struct CUfunc_st *cuda_kernel;
typedef struct CUstream_st *cuda_stream;

#define CUDA_FUNCTIONS(X)                                                                                       \
	X(cuInit, unsigned flags)                                                                               \
	X(cuGetErrorName, unsigned error, const char **name)                                                    \
	X(cuDeviceGetCount, int *count)                                                                         \
	X(cuDeviceGet, int *device, int ordinal)                                                                \
	X(cuCtxCreate_v2, cuda_context *context, unsigned flags, int device)                                    \
	X(cuModuleLoadData, cuda_module *module, const void *image)                                             \
	X(cuModuleGetFunction, cuda_kernel *kernel, cuda_module module, const char *name)                       \
	X(cuMemAlloc_v2, device_address *address, size_t bytes)                                                 \
	X(cuMemFree_v2, device_address address)                                                                 \
	X(cuCtxSynchronize, void)                                                                               \
	X(cuMemAllocHost_v2, void **address, size_t bytes)                                                      \
	X(cuMemcpyHtoD_v2, device_address to, const void *from, size_t bytes)                                   \
	X(cuMemcpyDtoH_v2, void *to, device_address from, size_t bytes)                                         \
	X(cuLaunchKernel, cuda_kernel kernel, unsigned grid_x, unsigned grid_y, unsigned grid_z,                \
	  unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes, cuda_stream stream,      \
	  void **parameters, void **extra)

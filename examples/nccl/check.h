/* Ends the process if a call fails. */
#ifndef EXAMPLE_CHECK_H
#define EXAMPLE_CHECK_H

#include <cuda_runtime_api.h>
#include <nccl.h>
#include <stdio.h>
#include <stdlib.h>

#define CHECK_WITH(call, type, success, describe)                           \
  do {                                                                      \
    const type result = (call);                                             \
    if (result != (success)) {                                              \
      fprintf(stderr, "%s:%d: %s\n", __FILE__, __LINE__, describe(result)); \
      exit(1);                                                              \
    }                                                                       \
  } while (0)

#define CUDA(call) CHECK_WITH(call, cudaError_t, cudaSuccess, cudaGetErrorString)
#define NCCL(call) CHECK_WITH(call, ncclResult_t, ncclSuccess, ncclGetErrorString)

#endif

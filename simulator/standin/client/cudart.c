/* The stand-in libcudart. All but these few calls go to the hub as they are. */
#include <stdbool.h>
#include <stddef.h>
#include <stdlib.h>

#include "link.h"

#include "cudart_calls.inc"

enum { invalid_value = 1 };

STANDIN_EXPORT const char* cudaGetErrorName(int error) {
  switch (error) {
#define CUDA_ERROR(number, name, meaning) \
  case number:                            \
    return #name;
#include "cuda_errors.inc"
#undef CUDA_ERROR
    default:
      return "unrecognized error code";
  }
}

STANDIN_EXPORT const char* cudaGetErrorString(int error) {
  switch (error) {
#define CUDA_ERROR(number, name, meaning) \
  case number:                            \
    return meaning;
#include "cuda_errors.inc"
#undef CUDA_ERROR
    default:
      return "unrecognized error code";
  }
}

STANDIN_EXPORT int cudaRuntimeGetVersion(int* version) {
  if (version == NULL) return invalid_value;
  *version = RUNTIME_VERSION;
  return 0;
}

/* ---- What libraries ask around every call, and the hub hears of only if it may fail ---- */

STANDIN_EXPORT int cudaGetDevice(int* device) {
  const standin_thread* thread = rankwise_standin_thread();
  if (thread->device_count == 0 || device == NULL) return CALL_HUB("cudaGetDevice", (word)device);
  *device = thread->device;
  return 0;
}

STANDIN_EXPORT int cudaSetDevice(int device) {
  standin_thread* thread = rankwise_standin_thread();
  const bool is_known = device >= 0 && device < thread->device_count;
  const int result = is_known ? 0 : CALL_HUB("cudaSetDevice", (word)device);
  if (result == 0) thread->device = device;
  return result;
}

STANDIN_EXPORT int cudaThreadExchangeStreamCaptureMode(int* mode) {
  if (mode == NULL || *mode < 0 || *mode > 2) return invalid_value;
  standin_thread* thread = rankwise_standin_thread();
  const int before = thread->capture_mode;
  thread->capture_mode = *mode;
  *mode = before;
  return 0;
}

/* ---- Memory that host code can use, and so must be this process's ---- */

static int allocate(const char* name, const void* return_address, void** pointer, size_t bytes) {
  void* block = NULL;
  if (bytes > 0 && posix_memalign(&block, 256, bytes) != 0) block = NULL;
  const int result = rankwise_standin_call(
      name, return_address, (word[STANDIN_WORDS]){(word)pointer, bytes, (word)block});
  if (result != 0) free(block);
  return result;
}

static int release(const char* name, const void* return_address, void* block) {
  const int result =
      rankwise_standin_call(name, return_address, (word[STANDIN_WORDS]){(word)block});
  if (result == 0 && (word)block < STANDIN_DEVICE_BASE) free(block);
  return result;
}

#define ALLOCATE(name)                                                   \
  STANDIN_EXPORT int name(void** pointer, size_t bytes) {                \
    return allocate(#name, __builtin_return_address(0), pointer, bytes); \
  }
#define RELEASE(name)                                          \
  STANDIN_EXPORT int name(void* block) {                       \
    return release(#name, __builtin_return_address(0), block); \
  }

ALLOCATE(cudaHostAlloc)
ALLOCATE(cudaMallocHost)
ALLOCATE(cudaMallocManaged)
RELEASE(cudaFree)
RELEASE(cudaFreeHost)

/* ---- Copies, which may carry never-written memory to a device ---- */

#define COPY(name)                                                                       \
  STANDIN_EXPORT int name(word to, word from, word bytes, word direction, word stream) { \
    rankwise_standin_describe_heap(from, bytes);                                         \
    return CALL_HUB(#name, to, from, bytes, direction, stream);                          \
  }

COPY(cudaMemcpy)
COPY(cudaMemcpy_ptds)
COPY(cudaMemcpyAsync)
COPY(cudaMemcpyAsync_ptsz)

/* ---- What nvcc's start-up code calls, whether or not a kernel is ever launched ---- */

STANDIN_EXPORT void** __cudaRegisterFatBinary(void) {
  static void* module;
  return &module;
}
STANDIN_EXPORT char __cudaInitModule(void) { return 1; }
STANDIN_EXPORT void __cudaRegisterFatBinaryEnd(void) {}
STANDIN_EXPORT void __cudaRegisterFunction(void) {}
STANDIN_EXPORT void __cudaRegisterHostVar(void) {}
STANDIN_EXPORT void __cudaRegisterVar(void) {}
STANDIN_EXPORT void __cudaUnregisterFatBinary(void) {}

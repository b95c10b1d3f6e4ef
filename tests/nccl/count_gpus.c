/* Prints how many GPUs this process may use, or fails and prints why there are none. */
#include <cuda_runtime_api.h>
#include <stdio.h>

int main(void) {
  int count = 0;
  int driver = 0;
  const cudaError_t result = cudaGetDeviceCount(&count);
  if (result == cudaSuccess && count > 0) {
    printf("%d\n", count);
    return 0;
  }
  cudaDriverGetVersion(&driver);
  puts(driver == 0 ? "no NVIDIA driver is installed" : cudaGetErrorString(result));
  return 1;
}

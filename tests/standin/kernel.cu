// Built by nvcc, with a default stream for each thread. It launches its kernel if it has an argument.
#include <nccl.h>

__global__ void double_it(int* value) { *value *= 2; }

int main(int argc, char**) {
  ncclComm_t comm = nullptr;
  int* data = nullptr;
  int value = 21;
  ncclCommInitAll(&comm, 1, nullptr);
  cudaMalloc(&data, sizeof value);
  cudaMemcpy(data, &value, sizeof value, cudaMemcpyHostToDevice);
  if (argc > 1) double_it<<<1, 1>>>(data);  // here
  ncclAllReduce(data, data, 1, ncclInt, ncclSum, comm, cudaStreamPerThread);
  value = 0;
  cudaMemcpy(&value, data, sizeof value, cudaMemcpyDeviceToHost);
  ncclCommDestroy(comm);
  return value == 21 ? 0 : 1;
}

/* One thread drives every GPU, and sums a vector across them.
 *
 * With --bug it leaves the calls ungrouped. The first then waits for the others, which the thread
 * never gets to make. */
#include <stdbool.h>
#include <string.h>

#include "check.h"

enum { most_devices = 64, length = 1000 };

int main(int argc, char** argv) {
  const bool bug = argc > 1 && strcmp(argv[1], "--bug") == 0;
  int devices = 0;
  CUDA(cudaGetDeviceCount(&devices));
  if (devices > most_devices) devices = most_devices;

  ncclComm_t comms[most_devices];
  cudaStream_t streams[most_devices];
  void* data[most_devices];
  int values[length];
  NCCL(ncclCommInitAll(comms, devices, NULL));
  for (int d = 0; d < devices; ++d) {
    for (int i = 0; i < length; ++i) values[i] = i * (d + 1);
    CUDA(cudaSetDevice(d));
    CUDA(cudaStreamCreate(&streams[d]));
    CUDA(cudaMalloc(&data[d], sizeof values));
    CUDA(cudaMemcpy(data[d], values, sizeof values, cudaMemcpyHostToDevice));
  }

  if (!bug) NCCL(ncclGroupStart());
  for (int d = 0; d < devices; ++d) {
    NCCL(ncclAllReduce(data[d], data[d], length, ncclInt, ncclSum, comms[d], streams[d]));
  }
  if (!bug) NCCL(ncclGroupEnd());

  int wrong = 0;
  for (int d = 0; d < devices; ++d) {
    CUDA(cudaSetDevice(d));
    CUDA(cudaStreamSynchronize(streams[d]));
    CUDA(cudaMemcpy(values, data[d], sizeof values, cudaMemcpyDeviceToHost));
    for (int i = 0; i < length; ++i) wrong += values[i] != i * devices * (devices + 1) / 2;
    CUDA(cudaFree(data[d]));
    CUDA(cudaStreamDestroy(streams[d]));
    NCCL(ncclCommDestroy(comms[d]));
  }
  printf("%s on %d ranks\n", wrong == 0 ? "ok" : "wrong sums", devices);
  return wrong == 0 ? 0 : 1;
}

// Each GPU has a thread, and they add up a histogram in which each has filled a bin of its own.
//
// With --bug the other bins are left as cudaMalloc gave them. On a GPU that has just been started
// they are usually zero, so the program seems to work.
#include <atomic>
#include <string_view>
#include <thread>
#include <vector>

#include "check.h"

namespace {

bool run_rank(int rank, int ranks, const ncclUniqueId& id, bool bug) {
  CUDA(cudaSetDevice(rank));
  ncclComm_t comm = nullptr;
  NCCL(ncclCommInitRank(&comm, ranks, id, rank));
  cudaStream_t stream = nullptr;
  CUDA(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));

  const std::size_t bytes = ranks * sizeof(float);
  void* bins = nullptr;
  CUDA(cudaMalloc(&bins, bytes));
  if (!bug) CUDA(cudaMemsetAsync(bins, 0, bytes, stream));
  const float weight = 0.5F + rank;
  float* own_bin = static_cast<float*>(bins) + rank;
  CUDA(cudaMemcpyAsync(own_bin, &weight, sizeof weight, cudaMemcpyHostToDevice, stream));
  NCCL(ncclAllReduce(bins, bins, ranks, ncclFloat, ncclSum, comm, stream));

  std::vector<float> histogram(ranks);
  CUDA(cudaMemcpyAsync(histogram.data(), bins, bytes, cudaMemcpyDeviceToHost, stream));
  CUDA(cudaStreamSynchronize(stream));
  CUDA(cudaFree(bins));
  CUDA(cudaStreamDestroy(stream));
  NCCL(ncclCommDestroy(comm));

  bool is_right = true;
  for (int bin = 0; bin < ranks; ++bin) is_right = is_right && histogram[bin] == 0.5F + bin;
  return is_right;
}

}  // namespace

int main(int argc, char** argv) {
  const bool bug = argc > 1 && argv[1] == std::string_view("--bug");
  int ranks = 0;
  CUDA(cudaGetDeviceCount(&ranks));
  ncclUniqueId id;
  NCCL(ncclGetUniqueId(&id));

  std::atomic<int> right = 0;
  std::vector<std::thread> threads;
  threads.reserve(ranks);
  for (int rank = 0; rank < ranks; ++rank) {
    threads.emplace_back([&, rank] { right += run_rank(rank, ranks, id, bug) ? 1 : 0; });
  }
  for (std::thread& thread : threads) thread.join();
  printf("%s on %d ranks\n", right == ranks ? "ok" : "wrong sums", ranks);
  return right == ranks ? 0 : 1;
}

/* Four processes, one for each GPU, gather the losses of 30 samples. The last has only 6, and pads
 * them to the others' 8.
 *
 * With --bug it passes its own count instead. */
#include <stdbool.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"

enum { ranks = 4, samples = 30, batch = 8 };

static bool run_rank(int rank, ncclUniqueId id, bool bug) {
  ncclComm_t comm;
  CUDA(cudaSetDevice(rank));
  NCCL(ncclCommInitRank(&comm, ranks, id, rank));

  float losses[ranks * batch] = {0};
  size_t own = 0;
  for (int sample = rank * batch; sample < samples && own < batch; ++sample) losses[own++] = sample;
  void *part, *all;
  CUDA(cudaMalloc(&part, batch * sizeof(float)));
  CUDA(cudaMalloc(&all, sizeof losses));
  CUDA(cudaMemcpy(part, losses, batch * sizeof(float), cudaMemcpyHostToDevice));

  const size_t count = bug ? own : batch;
  NCCL(ncclAllGather(part, all, count, ncclFloat, comm, NULL));
  CUDA(cudaMemcpy(losses, all, sizeof losses, cudaMemcpyDeviceToHost));
  CUDA(cudaFree(part));
  CUDA(cudaFree(all));
  NCCL(ncclCommDestroy(comm));

  bool is_right = true;
  for (int sample = 0; sample < samples; ++sample) is_right = is_right && losses[sample] == sample;
  return is_right;
}

int main(int argc, char** argv) {
  const bool bug = argc > 1 && strcmp(argv[1], "--bug") == 0;
  /* The parent makes no CUDA call, or its children could make none. */
  ncclUniqueId id;
  NCCL(ncclGetUniqueId(&id));
  for (int rank = 0; rank < ranks; ++rank) {
    if (fork() == 0) return run_rank(rank, id, bug) ? 0 : 1;
  }
  int right = 0;
  for (int status; wait(&status) > 0;) right += status == 0;
  printf("%s on %d ranks\n", right == ranks ? "ok" : "failed", ranks);
  return right == ranks ? 0 : 1;
}

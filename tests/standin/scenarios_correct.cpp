// Programs that check their own results, and what the libraries answer.
#include <unistd.h>

#include <cstring>

#include "scenario.hpp"

// The stand-in's numbers are CUDA's.
#define CUDA_ERROR(number, name, meaning) static_assert((name) == (number));
#include "../../simulator/standin/client/cuda_errors.inc"

namespace scenario {
namespace {

Ints counting(int count, int first, int step = 1) {
  Ints values(count);
  for (int i = 0; i < count; ++i) values[i] = first + i * step;
  return values;
}

SCENARIO(every_operation) {
  on_each_rank([](const Rank& me) {
    const int n = me.size;
    const int root = n - 1;
    const int* parts = on_device(counting(n, 10 * me.rank));
    int* out = on_device(Ints(n, -1));
    const auto gives = [&](ncclResult_t result, const Ints& expected, bool is_here = true) {
      me.synchronize();
      return result == ncclSuccess && (!is_here || read(out, expected.size()) == expected);
    };
    auto* const comm = me.comm;
    auto* const stream = me.stream;
    EXPECT(gives(ncclAllReduce(me.data, out, 1, ncclInt, ncclSum, comm, stream), {me.triangle()}));
    EXPECT(gives(ncclAllReduce(me.data, out, 1, ncclInt, ncclMin, comm, stream), {1}));
    EXPECT(gives(ncclAllReduce(me.data, out, 1, ncclInt, ncclAvg, comm, stream), {(n + 1) / 2}));
    EXPECT(gives(ncclReduce(me.data, out, 1, ncclInt, ncclMax, root, comm, stream), {n},
                 me.rank == root));
    EXPECT(
        gives(ncclBroadcast(parts, out, n, ncclInt, root, comm, stream), counting(n, 10 * root)));
    EXPECT(gives(ncclAllGather(me.data, out, 1, ncclInt, comm, stream), counting(n, 1)));
    EXPECT(gives(ncclReduceScatter(parts, out, 1, ncclInt, ncclMax, comm, stream),
                 {10 * root + me.rank}));
    EXPECT(gives(ncclBcast(out, 1, ncclInt, 0, comm, stream), {10 * root}));
#if NCCL_VERSION_CODE >= NCCL_VERSION(2, 28, 3)
    EXPECT(gives(ncclAlltoAll(parts, out, 1, ncclInt, comm, stream), counting(n, me.rank, 10)));
    EXPECT(gives(ncclScatter(parts, out, 1, ncclInt, 0, comm, stream), {me.rank}));
    EXPECT(
        gives(ncclGather(me.data, out, 1, ncclInt, 0, comm, stream), counting(n, 1), me.rank == 0));
#endif
    OK(ncclGroupStart());
    OK(ncclSend(me.data, 1, ncclInt, me.next(), comm, stream));
    OK(ncclRecv(out, 1, ncclInt, me.previous(), comm, stream));
    EXPECT(gives(ncclGroupEnd(), {me.previous() + 1}));
    if (me.rank == 0) OK(ncclAllReduce(nullptr, nullptr, 0, ncclInt, ncclSum, comm, stream));
  });
}

SCENARIO(splitting) {
  on_each_rank([](const Rank& me) {
    Rank part = me;
    const int color = me.rank == 0 ? NCCL_SPLIT_NOCOLOR : 7;
    OK(ncclCommSplit(me.comm, color, -me.rank, &part.comm, nullptr));
    EXPECT((part.comm == nullptr) == (me.rank == 0));
    if (part.comm == nullptr) return;
    OK(ncclCommCount(part.comm, &part.size));
    OK(ncclCommUserRank(part.comm, &part.rank));
    EXPECT(part.size == me.size - 1 && part.rank == me.size - 1 - me.rank);
    part.all_reduce();
    OK(ncclCommFinalize(part.comm));
    EXPECT(read(me.data, 1) == Ints{me.triangle() - 1});
    OK(ncclCommDestroy(part.comm));
  });
}

SCENARIO(work_shows_only_after_synchronizing) {
  on_each_rank([](const Rank& me) {
    void* pinned = nullptr;
    OK(cudaMallocHost(&pinned, sizeof(int)));
    int& seen = *static_cast<int*>(pinned) = 0;
    me.all_reduce();
    OK(cudaMemcpyAsync(pinned, me.data, sizeof(int), cudaMemcpyDeviceToHost, me.stream));
    usleep(20'000);
    EXPECT(seen == 0);
    while (cudaStreamQuery(me.stream) == cudaErrorNotReady) {
    }
    EXPECT(seen == me.triangle());
    OK(cudaFreeHost(pinned));
  });
}

SCENARIO(other_kinds_of_memory) {
  on_each_rank([](const Rank& me) {
    void* managed = nullptr;
    void* ordered = nullptr;
    OK(cudaMallocManaged(&managed, sizeof(int)));
    OK(cudaMallocAsync(&ordered, sizeof(int), me.stream));
    *static_cast<int*>(managed) = 2;
    OK(ncclAllReduce(managed, ordered, 1, ncclInt, ncclSum, me.comm, me.stream));
    OK(ncclAllReduce(ordered, managed, 1, ncclInt, ncclSum, me.comm, me.stream));
    OK(cudaFreeAsync(ordered, me.stream));
    OK(cudaDeviceSynchronize());
    EXPECT(*static_cast<int*>(managed) == 2 * me.size * me.size);
    OK(cudaFree(managed));
  });
}

SCENARIO(graph_replays) {
  on_each_rank([](const Rank& me) {
    cudaGraph_t graph = nullptr;
    cudaGraphExec_t runnable = nullptr;
    OK(cudaStreamBeginCapture(me.stream, cudaStreamCaptureModeThreadLocal));
    me.all_reduce();
    OK(cudaStreamEndCapture(me.stream, &graph));
    OK(cudaGraphInstantiate(&runnable, graph, 0));
    EXPECT(read(me.data, 1) == Ints{me.rank + 1});
    for (int round = 0; round < 2; ++round) OK(cudaGraphLaunch(runnable, me.stream));
    me.synchronize();
    EXPECT(read(me.data, 1) == Ints{me.triangle() * me.size});
    OK(cudaGraphExecDestroy(runnable));
    OK(cudaGraphDestroy(graph));
  });
}

std::vector<ncclComm_t> two_non_blocking() {
  ncclUniqueId id;
  OK(ncclGetUniqueId(&id));
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.blocking = 0;
  std::vector<ncclComm_t> comms(2);
  for (const int rank : {0, 1}) {
    OK(cudaSetDevice(rank));
    EXPECT(ncclCommInitRankConfig(&comms[rank], 2, id, rank, &config) == ncclInProgress);
    ncclResult_t state = ncclSuccess;
    if (rank == 0) EXPECT(ncclCommGetAsyncError(comms[0], &state) == 0 && state == ncclInProgress);
  }
  return comms;
}

SCENARIO(abort_releases_a_stream) {
  const std::vector<ncclComm_t> comms = two_non_blocking();
  for (ncclComm_t comm : comms) OK(outcome_of(comm));
  int* data = on_device({1});
  cudaStream_t stream = new_stream();
  EXPECT(ncclRecv(data, 1, ncclInt, 0, comms[1], stream) == ncclInProgress);
  EXPECT(cudaStreamQuery(stream) == cudaErrorNotReady);
  OK(ncclCommAbort(comms[0]));
  EXPECT(outcome_of(comms[1]) == ncclRemoteError);
  OK(ncclCommAbort(comms[1]));
  OK(cudaStreamSynchronize(stream));
}

SCENARIO(either_end_of_a_split_may_be_polled) {
  const std::vector<ncclComm_t> parents = two_non_blocking();
  std::vector<ncclComm_t> children(2);
  for (const int rank : {0, 1}) {
    OK(outcome_of(parents[rank]));
    EXPECT(ncclCommSplit(parents[rank], 0, 0, &children[rank], nullptr) == ncclInProgress);
  }
  OK(outcome_of(parents[0]));
  OK(outcome_of(children[1]));
  for (const auto& comms : {parents, children}) {
    for (ncclComm_t comm : comms) {
      int size = 0;
      EXPECT(ncclCommCount(comm, &size) == ncclSuccess && size == 2);
      OK(ncclCommDestroy(comm));
    }
  }
}

// With RANKWISE_STANDIN_FAIL_INIT=1.
SCENARIO(init_fails) {
  const std::vector<ncclComm_t> comms = two_non_blocking();
  EXPECT(outcome_of(comms[0]) == ncclRemoteError && outcome_of(comms[1]) == ncclSystemError);
  EXPECT(std::strstr(ncclGetLastError(nullptr), "rank 1 failed") != nullptr);
  for (ncclComm_t comm : comms) OK(ncclCommAbort(comm));
}

// With RANKWISE_STANDIN_MEMORY=1M, NCCL 2.20.5 and CUDA_VISIBLE_DEVICES=2,0,9,1.
SCENARIO(devices_are_as_set) {
  int number = 0;
  EXPECT(ncclGetVersion(&number) == 0 && number == NCCL_VERSION(2, 20, 5));
  EXPECT(cudaGetDeviceCount(&number) == 0 && number == 2);
  EXPECT(cudaSetDevice(2) == cudaErrorInvalidDevice);
  EXPECT(cudaGetLastError() == cudaErrorInvalidDevice);
  EXPECT(cudaGetLastError() == cudaSuccess);
  cudaDeviceProp first{};
  OK(cudaGetDeviceProperties(&first, 0));
  EXPECT(first.totalGlobalMem == 1 << 20 && first.major == 9 && first.pciBusID == 3);
  EXPECT(first.warpSize == 32 && first.managedMemory == 1 && first.maxThreadsPerBlock == 1024);
  EXPECT(cudaDeviceGetAttribute(&number, cudaDevAttrPciBusId, 1) == 0 && number == 1);
  void* block = nullptr;
  void* another = nullptr;
  OK(cudaMalloc(&block, 1 << 20));
  EXPECT(cudaMalloc(&another, 1) == cudaErrorMemoryAllocation);
  cudaPointerAttributes place{};
  EXPECT(cudaPointerGetAttributes(&place, block) == 0 && place.type == cudaMemoryTypeDevice);
  OK(cudaFree(block));
  EXPECT(cudaPointerGetAttributes(&place, block) == 0 && place.type == cudaMemoryTypeUnregistered);
  OK(cudaMalloc(&another, 1));
}

// Under `rankwise run`, where a refusal is only a result.
SCENARIO(refusals_have_their_codes) {
  const Rank me = all_ranks()[0];
  OK(cudaSetDevice(0));
  int* data = me.data;
  EXPECT(ncclAllReduce(data, data, 4, ncclInt, ncclSum, nullptr, nullptr) == ncclInvalidArgument);
  EXPECT(ncclBcast(data, 4, ncclInt, me.size, me.comm, nullptr) == ncclInvalidArgument);
  EXPECT(ncclBcast(data, 4, ncclNumTypes, 0, me.comm, nullptr) == ncclInvalidArgument);
  EXPECT(ncclBcast(data, -1, ncclInt, 0, me.comm, nullptr) == ncclInvalidArgument);
  EXPECT(ncclGroupEnd() == ncclInvalidUsage);
  OK(ncclGroupStart());
  OK(ncclSend(data, 4, ncclInt, 1, me.comm, nullptr));
  EXPECT(ncclSend(data, 4, ncclInt, -1, me.comm, nullptr) == ncclInvalidArgument);
  EXPECT(ncclGroupEnd() == ncclInvalidArgument);
  ncclComm_t comms[2];
  EXPECT(ncclCommInitRank(comms, 1, ncclUniqueId{}, 1) == ncclInvalidArgument);
  EXPECT(ncclCommInitAll(comms, 2, Ints{0, 0}.data()) == ncclInvalidUsage && comms[0] == nullptr);

  int host = 0;
  EXPECT(cudaMemcpy(&host, data + 4, 4, cudaMemcpyDefault) == cudaErrorInvalidValue);
  EXPECT(cudaMemcpy(&host, data, 4, cudaMemcpyHostToDevice) == cudaErrorInvalidValue);
  EXPECT(cudaMemcpy(data, nullptr, 4, cudaMemcpyDefault) == cudaErrorInvalidValue);
  EXPECT(cudaFree(data + 1) == cudaErrorInvalidValue && cudaFree(&host) == cudaErrorInvalidValue);
  EXPECT(cudaGetDeviceCount(nullptr) == cudaErrorInvalidValue);

  cudaGraph_t graph = nullptr;
  cudaStreamCaptureStatus status{};
  const auto is_now = [&](cudaStreamCaptureStatus expected) {
    return cudaStreamIsCapturing(me.stream, &status) == cudaSuccess && status == expected;
  };
  EXPECT(is_now(cudaStreamCaptureStatusNone));
  OK(cudaStreamBeginCapture(me.stream, cudaStreamCaptureModeGlobal));
  EXPECT(is_now(cudaStreamCaptureStatusActive));
  EXPECT(cudaFree(data) == cudaErrorStreamCaptureUnsupported);
  EXPECT(is_now(cudaStreamCaptureStatusInvalidated));
  EXPECT(cudaStreamEndCapture(me.stream, &graph) == cudaErrorStreamCaptureInvalidated);
  OK(cudaStreamDestroy(me.stream));
  EXPECT(cudaStreamSynchronize(me.stream) == cudaErrorInvalidResourceHandle);
  EXPECT(std::strcmp(cudaGetErrorName(cudaGetLastError()), "cudaErrorInvalidResourceHandle") == 0);
}

SCENARIO(one_rank_is_late) {
  on_each_rank([](const Rank& me) {
    if (me.rank == 1) usleep(1'300'000);
    me.all_reduce();
  });
}

}  // namespace
}  // namespace scenario

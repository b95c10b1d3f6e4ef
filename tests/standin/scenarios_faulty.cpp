// Programs with one mistake each, or that the stand-ins cannot follow.
#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

#include <memory>
#include <thread>

#include "scenario.hpp"

namespace scenario {
namespace {

SCENARIO(ungrouped_init) {
  ncclUniqueId id;
  OK(ncclGetUniqueId(&id));
  for (const int rank : {0, 1}) {
    ncclComm_t comm = nullptr;
    OK(cudaSetDevice(rank));
    ncclCommInitRank(&comm, 2, id, rank);  // here
  }
}

SCENARIO(each_rank_makes_its_own_id) {
  const auto join = [](int rank) {
    ncclUniqueId id;
    ncclComm_t comm = nullptr;
    OK(ncclGetUniqueId(&id));
    OK(cudaSetDevice(rank));
    ncclCommInitRank(&comm, 2, id, rank);  // here
  };
  const std::jthread other(join, 1);
  join(0);
}

void join_two(int other_device, int other_size) {
  ncclUniqueId id;
  OK(ncclGetUniqueId(&id));
  const auto join = [&](int rank, int device, int size) {
    ncclComm_t comm = nullptr;
    OK(cudaSetDevice(device));
    ncclCommInitRank(&comm, size, id, rank);  // here
  };
  const std::jthread other(join, 1, other_device, other_size);
  join(0, 0, 2);
}

SCENARIO(two_ranks_on_one_device) { join_two(0, 2); }
SCENARIO(sizes_differ) { join_two(1, 3); }

SCENARIO(ungrouped_once_connected) {
  const std::vector<Rank> ranks = all_ranks();
  OK(ncclGroupStart());
  for (const Rank& one : ranks) one.all_reduce();
  OK(ncclGroupEnd());
  for (const Rank& one : ranks) ncclBcast(one.data, 4, ncclInt, 0, one.comm, one.stream);  // here
  for (const Rank& one : ranks) one.synchronize();
}

SCENARIO(everyone_sends_first) {
  on_each_rank([](const Rank& me) {
    ncclSend(me.data, 1, ncclInt, me.next(), me.comm, me.stream);  // here
    ncclRecv(me.data + 1, 1, ncclInt, me.previous(), me.comm, me.stream);
  });
}

// As an MPI library has.
SCENARIO(start_an_event_loop) {
  setenv("PMI_RANK", std::getenv("RANK"), 1);
  std::thread([] { poll(nullptr, 0, 3'600'000); }).detach();
}

SCENARIO(one_rank_skips_a_call) {
  on_each_rank([](const Rank& me) {
    me.all_reduce();
    if (me.rank != 1) ncclBcast(me.data, 4, ncclInt, 0, me.comm, me.stream);  // here
    me.synchronize();
  });
}

SCENARIO(types_differ) {
  on_each_rank([](const Rank& me) {
    ncclBcast(me.data, 4, me.rank == 1 ? ncclFloat : ncclInt, 0, me.comm, me.stream);  // here
  });
}

SCENARIO(copy_does_not_follow_the_stream) {
  on_each_rank([](const Rank& me) {
    int sum = 0;
    me.all_reduce();
    cudaMemcpy(&sum, me.data, sizeof sum, cudaMemcpyDeviceToHost);  // here
  });
}

SCENARIO(pinned_source_is_reused) {
  on_each_rank([](const Rank& me) {
    void* pinned = nullptr;
    OK(cudaMallocHost(&pinned, sizeof(int)));
    *static_cast<int*>(pinned) = 1;
    cudaMemcpyAsync(me.data, pinned, sizeof(int), cudaMemcpyHostToDevice, me.stream);  // here
    *static_cast<int*>(pinned) = 2;
    me.synchronize();
  });
}

SCENARIO(freed_on_another_stream) {
  on_each_rank([](const Rank& me) {
    me.all_reduce();
    cudaFreeAsync(me.data, new_stream());  // here
  });
}

SCENARIO(unwritten_memory_from_new) {
  on_each_rank([](const Rank& me) {
    const std::unique_ptr<int[]> values(new int[4]);  // here
    values[0] = 1;
    OK(cudaMemcpy(me.data, values.get(), 4 * sizeof(int), cudaMemcpyHostToDevice));
    me.all_reduce();
  });
}

SCENARIO(unwritten_memory_passes_through_the_host) {
  on_each_rank([](const Rank& me) {
    int* fresh = nullptr;
    cudaMalloc(&fresh, 4 * sizeof(int));  // here
    Rank copy = me;
    copy.data = on_device(read(fresh, 4));
    copy.all_reduce();
  });
}

SCENARIO(host_pointer) {
  on_each_rank([](const Rank& me) {
    int value = 1;
    ncclBcast(&value, 1, ncclInt, 0, me.comm, me.stream);  // here
  });
}

SCENARIO(memory_of_another_device) {
  const std::vector<Rank> ranks = all_ranks();
  ncclBcast(ranks[1].data, 4, ncclInt, 0, ranks[0].comm, ranks[0].stream);  // here
}

SCENARIO(stream_of_another_device) {
  const std::vector<Rank> ranks = all_ranks();
  ncclBcast(ranks[0].data, 4, ncclInt, 0, ranks[0].comm, ranks[1].stream);  // here
}

SCENARIO(count_is_in_bytes) {
  on_each_rank([](const Rank& me) {
    ncclBcast(me.data, 4 * sizeof(int), ncclInt, 0, me.comm, me.stream);  // here
  });
}

SCENARIO(in_place_at_the_wrong_offset) {
  on_each_rank([](const Rank& me) {
    ncclAllGather(me.data, me.data, 1, ncclInt, me.comm, me.stream);  // here
  });
}

SCENARIO(ends_without_waiting) {
  const std::vector<Rank> ranks = all_ranks();
  OK(ncclGroupStart());
  for (const Rank& one : ranks) ncclBcast(one.data, 4, ncclInt, 0, one.comm, one.stream);  // here
  OK(ncclGroupEnd());
}

SCENARIO(group_is_never_ended) {
  const Rank me = all_ranks()[0];
  OK(ncclGroupStart());
  ncclBcast(me.data, 4, ncclInt, 0, me.comm, me.stream);  // here
}

SCENARIO(copy_inside_the_group) {
  const Rank me = all_ranks()[1];
  int sum = 0;
  OK(ncclGroupStart());
  me.all_reduce();
  cudaMemcpyAsync(&sum, me.data, sizeof sum, cudaMemcpyDeviceToHost, me.stream);  // here
}

SCENARIO(managed_input_is_changed) {
  on_each_rank([](const Rank& me) {
    int* input = nullptr;
    OK(cudaMallocManaged(&input, sizeof(int)));
    *input = 1;
    ncclAllReduce(input, me.data, 1, ncclInt, ncclSum, me.comm, me.stream);  // here
    *input = 2;
  });
}

SCENARIO(synchronizes_without_polling) {
  ncclUniqueId id;
  ncclComm_t comm = nullptr;
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.blocking = 0;
  OK(ncclGetUniqueId(&id));
  ncclCommInitRankConfig(&comm, 1, id, 0, &config);
  OK(outcome_of(comm));
  ncclBcast(on_device({1}), 1, ncclInt, 0, comm, nullptr);
  cudaStreamSynchronize(nullptr);  // here
}

SCENARIO(one_rank_exits) {
  on_each_rank([](const Rank& me) {
    void* huge = nullptr;
    if (me.rank == 1 && cudaMalloc(&huge, std::size_t{1} << 50) != cudaSuccess) std::exit(7);
    ncclBcast(me.data, 4, ncclInt, 0, me.comm, me.stream);  // here
  });
}

SCENARIO(forks_after_using_cuda) {
  OK(cudaSetDevice(0));
  if (fork() == 0) cudaSetDevice(1);  // here
  wait(nullptr);
}

SCENARIO(polls_for_ever) {
  on_each_rank([](const Rank& me) {
    me.all_reduce();
    if (me.rank == 0) me.all_reduce();
    while (me.rank == 0 && cudaStreamQuery(me.stream) != cudaSuccess) {  // here
    }
  });
}

SCENARIO(calls_what_is_not_covered) {
  on_each_rank([](const Rank& me) {
    if (me.rank == 1) cudaMemset2D(me.data, 8, 0, 8, 2);  // here
    me.all_reduce();
  });
}

SCENARIO(wants_more_devices) { OK(cudaSetDevice(7)); }

}  // namespace
}  // namespace scenario

// Writes the records of a training job that ends in a mismatch, for benchmarks/replay.py.
// Usage: write_records FOLDER RANKS CALLS
#include <cstdio>
#include <cstdlib>

#include "record/files.hpp"

namespace {

using rw::record::Event;
using rw::record::History;

constexpr int ranks_a_host = 8;

// A step is an all_gather and a reduce_scatter within a host, a send and a recv around the ring of
// all ranks, and an all_reduce. The last rank's last all_reduce is too short.
History history_of(int rank, int ranks, std::uint64_t calls) {
  History history;
  history.job = 1;
  history.job_size = ranks;
  history.rank = rank;
  history.process = static_cast<std::uint64_t>(rank);
  history.members.resize(2);
  history.members[0].group = {1, "world", ranks, {}};
  history.members[0].rank = rank;
  const int host = rank / ranks_a_host;
  rw::GroupIdentity& local = history.members[1].group;
  local = {static_cast<std::uint64_t>(2 + host), "host", ranks_a_host, {}};
  for (int i = 0; i < ranks_a_host; ++i) local.world_ranks.push_back(host * ranks_a_host + i);
  history.members[1].rank = rank % ranks_a_host;
  for (auto& member : history.members) member.backend = "nccl";

  const auto add = [&](rw_op_kind kind, std::uint32_t member, std::uint64_t sequence, int peer) {
    Event& event = history.events.emplace_back();
    event.index = history.events.size();
    event.batch = kind == RW_OP_RECV ? event.index - 1 : event.index;
    event.state = Event::State::done;
    event.member = member;
    event.sequence = sequence;
    event.call.kind = kind;
    event.call.peer = peer;
    event.call.number = sequence + 1;
    event.call.type = {RW_FLOAT32, 4};
    event.call.count = 1024;
    event.call.site = {"train.cpp", static_cast<std::uint32_t>(kind)};
  };
  for (std::uint64_t step = 0; step < calls / 5; ++step) {
    add(RW_OP_ALL_GATHER, 1, 2 * step, 0);
    add(RW_OP_REDUCE_SCATTER, 1, 2 * step + 1, 0);
    add(RW_OP_SEND, 0, step, (rank + 1) % ranks);
    add(RW_OP_RECV, 0, step, (rank + ranks - 1) % ranks);
    add(RW_OP_ALL_REDUCE, 0, step, 0);
  }
  history.events.back().state = Event::State::pending;
  if (rank == ranks - 1) history.events.back().call.count = 768;
  return history;
}

}  // namespace

int main(int argc, char** argv) {
  const int ranks = argc == 4 ? std::atoi(argv[2]) : 0;
  const std::uint64_t calls = argc == 4 ? std::strtoull(argv[3], nullptr, 10) : 0;
  if (ranks <= 0 || ranks % ranks_a_host != 0 || calls < 5) {
    std::fputs("usage: write_records FOLDER RANKS CALLS, with RANKS a multiple of 8\n", stderr);
    return 2;
  }
  for (int rank = 0; rank < ranks; ++rank) {
    rw::record::write_record(argv[1], history_of(rank, ranks, calls));
  }
  return 0;
}

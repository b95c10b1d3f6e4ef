// What does not depend on the type: order, waiting, groups and refusals.
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <thread>

#include "rankwise/batch.hpp"
#include "trial.hpp"

namespace rw::conform {
namespace {

using rankwise::Array;
using rankwise::Batch;
using rankwise::Communicator;
using rankwise::Work;

constexpr std::uint64_t count = 33;

const Type& int32() { return type_of(DType::int32); }

Values summands(int ranks, std::uint64_t seed) { return {int32(), ReduceOp::sum, ranks, seed}; }

/// An all_reduce in flight, on any communicator.
class Sum {
 public:
  Sum(Trial& trial, Communicator& comm, std::uint64_t seed)
      : values_(summands(comm.size(), seed)),
        data_(trial.upload(int32(), values_.of(comm.rank(), 0, count))),
        work_(comm.all_reduce(data_)) {}

  Work& work() { return work_; }

  /// Does not wait.
  void check(Trial& trial) const {
    trial.expect_array("the sum", int32(), data_, values_.of(Values::combined, 0, count));
  }

 private:
  Values values_;
  Array data_;
  Work work_;
};

void barriers(Trial& trial) {
  Work first = trial.comm.barrier();
  trial.comm.barrier({.label = "second"}).wait();
  first.wait();
}

void messages_in_order(Trial& trial, const std::array<std::uint32_t, 5>& tags) {
  Communicator& comm = trial.comm;
  const Values values = summands(comm.size(), 1);
  const std::array<std::uint64_t, 5> counts{3, 100'003, 5, 5, 0};
  const int previous = (comm.rank() + comm.size() - 1) % comm.size();
  std::vector<Array> sent;
  std::vector<Array> received;
  Batch batch;
  for (std::size_t i = 0; i < tags.size(); ++i) {
    sent.push_back(trial.upload(int32(), values.of(comm.rank(), 10 * i, counts[i])));
    received.push_back(trial.upload(int32(), filler(int32(), counts[i])));
    batch.on(comm).send(sent[i], (comm.rank() + 1) % comm.size(), {.tag = tags[i]});
    batch.on(comm).recv(received[i], previous, {.tag = tags[i]});
  }
  batch.submit().wait();
  for (std::size_t i = 0; i < tags.size(); ++i) {
    trial.expect_array(fmt::format("message {}", i), int32(), received[i],
                       values.of(previous, 10 * i, counts[i]));
  }
}

void exchange_with_everyone(Trial& trial) {
  Communicator& comm = trial.comm;
  const Values values = summands(comm.size(), 2);
  const Array mine = trial.upload(int32(), values.of(comm.rank(), 0, count * comm.size()));
  Array theirs = trial.upload(int32(), filler(int32(), mine.size()));
  Bytes expected;
  Batch batch;
  for (int peer = 0; peer < comm.size(); ++peer) {
    batch.on(comm).recv(theirs.buffer().slice(peer * count, count), peer);
    batch.on(comm).send(mine.buffer().slice(peer * count, count), peer);
    values.append(expected, peer, comm.rank() * count, count);
  }
  batch.submit().wait();
  trial.expect_array("what was received", int32(), theirs, expected);
}

void relay(Trial& trial) {
  Communicator& comm = trial.comm;
  const Values values = summands(comm.size(), 3);
  Array token = trial.upload(int32(), values.of(comm.rank(), 0, count));
  if (comm.rank() > 0) comm.recv(token, comm.rank() - 1).wait();
  if (comm.rank() + 1 < comm.size()) comm.send(token, comm.rank() + 1).wait();
  trial.expect_array("the token", int32(), token, values.of(0, 0, count));
}

void chain(Trial& trial, bool synchronize) {
  Communicator& comm = trial.comm;
  const Values values = summands(comm.size(), 4);
  const std::uint64_t total = count * comm.size();
  const Array input = trial.upload(int32(), values.of(comm.rank(), 0, total));
  Array part = comm.empty(DType::int32, {count});
  Array whole = comm.empty(DType::int32, {static_cast<std::int64_t>(total)});
  Work first = comm.reduce_scatter(input, part);
  Work second = comm.all_gather(part, whole);
  synchronize ? comm.synchronize() : second.wait();
  trial.expect_array("the last output", int32(), whole, values.of(Values::combined, 0, total));
  first.wait();
  second.wait();
}

void poll_with_test(Trial& trial) {
  Sum sum(trial, trial.comm, 5);
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::minutes(1);
  while (!sum.work().test()) {
    if (std::chrono::steady_clock::now() > deadline) {
      trial.expect(false, "test was still false after a minute");
      sum.work().wait();
    }
    std::this_thread::yield();
  }
  sum.check(trial);
  trial.expect(sum.work().test(), "test turned false again");
}

void visit_with_wait_any(Trial& trial) {
  std::vector<Sum> sums;
  std::array<Work, 3> works;
  for (std::size_t i = 0; i < works.size(); ++i) {
    works[i] = std::move(sums.emplace_back(trial, trial.comm, 6 + i).work());
  }
  std::array<bool, 3> visited{};
  for (std::size_t i = 0; i < works.size(); ++i) {
    const std::size_t index = rankwise::wait_any(works);
    trial.expect(!std::exchange(visited.at(index), true), "wait_any gave one index twice");
    sums[index].check(trial);
  }
}

void expect_group(Trial& trial, Communicator& child, const std::vector<int>& members) {
  const auto place = std::find(members.begin(), members.end(), trial.comm.rank());
  if (place == members.end()) return trial.expect(!child, "a rank that stayed out got a group");
  if (child.size() != std::ssize(members)) return trial.expect(false, "the group's size is wrong");
  trial.expect(child.rank() == place - members.begin(), "the rank in the group is wrong");
  for (int rank = 0; rank < child.size(); ++rank) {
    trial.expect(child.world_rank(rank) == members[rank], "a member's rank in the job is wrong");
  }
  Sum sum(trial, child, 10 + members.front());
  sum.work().wait();
  sum.check(trial);
}

std::vector<int> descending_ranks(int size, const std::function<bool(int)>& belongs) {
  std::vector<int> ranks;
  for (int rank = size - 1; rank >= 0; --rank) {
    if (belongs(rank)) ranks.push_back(rank);
  }
  return ranks;
}

void split_by_parity(Trial& trial) {
  const int rank = trial.comm.rank();
  const auto members =
      descending_ranks(trial.comm.size(), [&](int other) { return other % 2 == rank % 2; });
  Communicator child = trial.comm.split(rank % 2, -rank).get();
  expect_group(trial, child, members);
  Communicator grandchild = child.split(0).get();
  expect_group(trial, grandchild, members);
}

void split_without_rank_0(Trial& trial) {
  const int rank = trial.comm.rank();
  Communicator child = trial.comm.split(rank == 0 ? rankwise::no_color : 4, -rank).get();
  expect_group(trial, child, descending_ranks(trial.comm.size(), [](int r) { return r != 0; }));
}

void subgroup(Trial& trial) {
  const auto members = descending_ranks(trial.comm.size(), [](int rank) { return rank != 1; });
  Communicator child = trial.comm.subgroup(members).get();
  expect_group(trial, child, members);
}

void undefined_reduction(Trial& trial, const Type& type, ReduceOp op) {
  Communicator& comm = trial.comm;
  const std::vector<std::uint64_t> ones(comm.size(), 1);
  const Bytes before = filler(type, ones.size());
  Array data = trial.upload(type, before);
  const rankwise::Buffer mine = data.buffer().slice(comm.rank(), 1);
  const auto expect_refusal = [&](std::string_view name, const std::function<Work()>& call) {
    try {
      call().wait();
      trial.expect(false, fmt::format("{} was not refused", name));
    } catch (const rankwise::Error& error) {
      if (error.status() != rankwise::Status::invalid_argument) throw;
    }
  };
  expect_refusal("reduce", [&] { return comm.reduce(data, 0, op); });
  expect_refusal("all_reduce", [&] { return comm.all_reduce(data, op); });
  expect_refusal("reduce_scatter", [&] { return comm.reduce_scatter(data, mine, op); });
  expect_refusal("reduce_scatter_v", [&] { return comm.reduce_scatter_v(data, ones, mine, op); });
  trial.expect_array("the buffer", type, data, before);
}

}  // namespace

void add_scenario_cases(Cases& cases) {
  for (const Type& type : all_types()) {
    for (const ReduceOp op : all_reductions()) {
      if (type.reduces_with(op)) continue;
      cases.push_back({fmt::format("refusing {} of {}", to_string(op), to_string(type.dtype)),
                       [type, op](Trial& trial) { undefined_reduction(trial, type, op); }});
    }
  }
  cases.push_back({"barrier", barriers});
  cases.push_back({"sends and recvs in order", [](Trial& trial) { messages_in_order(trial, {}); }});
  cases.push_back({"sends and recvs with tags, in order",
                   [](Trial& trial) {
                     messages_in_order(trial, {0, 7, 7, 7, RW_MAX_TAG});
                   },
                   true});
  cases.push_back({"a batch that exchanges with every rank", exchange_with_everyone});
  cases.push_back({"single sends and recvs along a line", relay});
  cases.push_back({"chained collectives, one wait", [](Trial& trial) { chain(trial, false); }});
  cases.push_back({"chained collectives, synchronize", [](Trial& trial) { chain(trial, true); }});
  cases.push_back({"test", poll_with_test});
  cases.push_back({"wait_any", visit_with_wait_any});
  cases.push_back({"split by parity, and again", split_by_parity});
  cases.push_back({"split without rank 0", split_without_rank_0});
  cases.push_back({"subgroup in reverse order", subgroup});
}

}  // namespace rw::conform

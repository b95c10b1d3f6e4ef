// The watchdog's reasoning and its traffic, in states and at sizes that real jobs reach only by
// luck.
#include <doctest/doctest.h>

#include "support/command.hpp"
#include "watchdog/model_job.hpp"

namespace {

using namespace std::chrono_literals;
using model::call_of;
using model::Job;
using model::Process;
using rw::record::Event;
using test::contains;

void issue_and_block(Process& process, const rw::Call& call, std::uint32_t member = 0) {
  process.issue(member, call);
  process.block_on({process.batch++});
}

void finish(Process& process, const rw::Call& call) {
  process.issue(0, call).state = Event::State::done;
  ++process.batch;
}

void send_in_a_ring(Job& job) {
  for (Process& process : job.processes) {
    issue_and_block(process, call_of(RW_OP_SEND, 7, (process.history.rank + 1) % job.world.size));
  }
}

void pass_until_failure(Job& job) {
  for (int tick = 0; tick < 20 && !job.failure(); ++tick) job.pass(rw::control::tick_interval);
}

std::string text_of(const Job& job) { return job.failure() ? job.failure()->what() : "no failure"; }

std::string kind_of(const Job& job) { return job.failure() ? job.failure()->finding_kind : "none"; }

struct Traffic {
  explicit Traffic(Job& job) {
    job.on_delivery = [this](const Job::Letter&) { ++messages; };
  }

  std::size_t messages = 0;
};

}  // namespace

TEST_CASE("a cycle is a deadlock only while no other thread can end it") {
  Job job(3, "gloo");
  send_in_a_ring(job);
  job.processes[1].free_thread = "loader";
  job.pass(2min);
  CHECK(kind_of(job) == "none");
  REQUIRE(job.printed.size() == 1);
  CHECK(contains(job.printed[0], "unless a thread such as \"loader\" of rank 1"));

  job.processes[1].free_thread.clear();
  job.pass(1min);
  CHECK(contains(text_of(job), "error[deadlock]: ranks 0-2 wait for each other"));
  for (const Process& process : job.processes) CHECK(process.failure);
}

TEST_CASE("a rank that leaves on a finding earns no warning from those that are slower to") {
  Job job(3, "gloo", 200ms);
  send_in_a_ring(job);
  pass_until_failure(job);
  REQUIRE(kind_of(job) == "deadlock");
  job.processes[0].history.members[0].failure = RW_ERROR_ABORTED;
  job.processes[0].history.events.back().state = Event::State::failed;
  job.processes[0].close(0);
  job.pass(2s);
  CHECK(job.printed.empty());
}

TEST_CASE("a call in a group that is being ended is part of no deadlock") {
  Job job(3, "gloo", 200ms);
  const rw::GroupIdentity pair{2, "pair", 2, {1, 2}};
  Process& late = job.processes[1];
  Process& early = job.processes[2];
  issue_and_block(late, call_of(RW_OP_SEND, 7, 1), late.join(pair));
  early.join(pair);
  const auto go_on = [&] {
    for (const int rank : {0, 2}) issue_and_block(job.processes[rank], call_of(RW_OP_BARRIER, 9));
    job.pass(1min);
  };

  SUBCASE("by a finding") {
    issue_and_block(early, call_of(RW_OP_SEND, 7, 0), 1);
    pass_until_failure(job);
    REQUIRE(kind_of(job) == "deadlock");
    for (Process& process : job.processes) process.failure.reset();
    early.history.events.back().state = Event::State::failed;
    early.history.waits.clear();
    go_on();
    CHECK(text_of(job) == "no failure");
  }
  SUBCASE("by another member's abort") {
    early.history.members[1].failure = RW_ERROR_ABORTED;
    go_on();
    CHECK(text_of(job) == "no failure");
  }
  SUBCASE("and otherwise it is") {
    go_on();
    CHECK(kind_of(job) == "deadlock");
  }
}

TEST_CASE("a mismatch that has been reported hides no later deadlock") {
  Job job(2, "nccl", 200ms);
  const rw::GroupIdentity pair{2, "pair", 2, {0, 1}};
  for (Process& process : job.processes) {
    const auto count = static_cast<std::uint64_t>(process.history.rank) + 1;
    process.issue(0, call_of(RW_OP_ALL_REDUCE, 5, 0, count)).state = Event::State::done;
    ++process.batch;
  }
  pass_until_failure(job);
  REQUIRE(kind_of(job) == "count-mismatch");
  for (Process& process : job.processes) {
    process.failure.reset();
    process.issue(process.join(pair), call_of(RW_OP_SEND, 7, 1 - process.history.rank));
  }
  job.pass(1min);
  CHECK(kind_of(job) == "deadlock");
}

TEST_CASE("on a GPU a cycle in one communicator is a deadlock whatever the hosts do") {
  Job job(2, "nccl");
  for (Process& process : job.processes) {
    process.issue(0, call_of(RW_OP_SEND, 7, 1 - process.history.rank));
    process.mid_batch = true;  // a recv may yet join the send
  }
  job.pass(20s);
  CHECK(kind_of(job) == "none");

  for (Process& process : job.processes) process.mid_batch = false;
  job.pass(1min);
  CHECK(kind_of(job) == "deadlock");
  CHECK(contains(job.printed.back(), "error[deadlock]"));  // no host may ever look at the error
}

TEST_CASE("a wait for any of several is stuck only if all are") {
  Job job(3, "gloo");
  issue_and_block(job.processes[1], call_of(RW_OP_RECV, 3, 0));
  Process& first = job.processes[0];
  first.issue(0, call_of(RW_OP_RECV, 4, 1));
  first.batch = 2;
  first.issue(0, call_of(RW_OP_RECV, 5, 2));
  first.block_on({1, 2});
  job.pass(20s);
  CHECK(kind_of(job) == "none");

  issue_and_block(job.processes[2], call_of(RW_OP_RECV, 6, 1));
  job.pass(20s);
  CHECK(kind_of(job) == "deadlock");
}

TEST_CASE("a recv that is posted early, and not waited for, is not overdue") {
  Job job(2, "gloo");
  const Traffic traffic(job);
  job.processes[0].issue(0, call_of(RW_OP_RECV, 3, 1));
  job.pass(2min);
  CHECK(traffic.messages == 0);
}

TEST_CASE("a mismatch that the core's checks will report is left to them") {
  Job job(3, "ucx");
  issue_and_block(job.processes[0], call_of(RW_OP_ALL_REDUCE, 3));
  issue_and_block(job.processes[1], call_of(RW_OP_BARRIER, 4));
  job.pass(20s);
  CHECK(kind_of(job) == "none");

  for (Process& process : job.processes) process.history.members[0].checks = false;
  job.pass(1min);
  CHECK(kind_of(job) == "op-mismatch");
}

TEST_CASE("the warning names the rank at the end of a chain, once") {
  Job job(4, "ucx");
  finish(job.processes[3], call_of(RW_OP_SEND, 11, 3));
  for (int rank = 0; rank < 3; ++rank) {
    issue_and_block(job.processes[rank], call_of(RW_OP_RECV, 20, rank + 1));
  }
  job.pass(4s);
  CHECK(job.printed.empty());
  job.pass(10min);
  CHECK(kind_of(job) == "none");
  REQUIRE(job.printed.size() == 1);
  INFO(job.printed[0]);
  CHECK(contains(job.printed[0],
                 "a recv in group \"world\" waits for rank 3\n  rank 3  model.cpp:11"));
}

TEST_CASE("a call that all have made and that does not end earns a warning, late") {
  Job job(2, "nccl");
  for (Process& process : job.processes) process.issue(0, call_of(RW_OP_ALL_REDUCE, 3));
  job.pass(30s);
  CHECK(job.printed.empty());
  job.pass(5min);
  REQUIRE(job.printed.size() == 1);
  CHECK(contains(job.printed[0], "has not ended, though every rank has made its call"));
}

TEST_CASE("the audit finds a mismatch that has since left the ring") {
  Job job(3, "nccl");
  for (Process& process : job.processes) {
    process.ring = 16;
    finish(process, call_of(RW_OP_ALL_REDUCE, 3));
    rw::Call call = call_of(RW_OP_ALL_REDUCE, 4);
    call.reduce = process.history.rank == 2 ? RW_MAX : RW_SUM;
    finish(process, call);
  }
  job.tick();
  for (Process& process : job.processes) {
    for (int i = 0; i < 100; ++i) finish(process, call_of(RW_OP_BARRIER, 5));
  }
  job.pass(2s);
  CHECK(contains(text_of(job), "disagree on the reduction of all_reduce #2"));
  CHECK(contains(text_of(job), "all agreed on all_reduce #1 at model.cpp:3"));
}

TEST_CASE("the audit goes on past a gap, and asks only once about shapes that match") {
  Job job(3, "nccl");
  int asks = 0;
  job.on_delivery = [&](const Job::Letter& letter) {
    const auto message = rw::watchdog::decode_message(letter.bytes);
    asks += letter.to == 0 && std::holds_alternative<rw::watchdog::Ask>(message) ? 1 : 0;
  };
  const auto reduce = [&](const std::vector<std::int64_t>& on_last) {
    for (Process& process : job.processes) {
      auto lists = std::make_shared<rw::CallLists>();
      for (const std::int64_t extent : process.history.rank == 2 ? on_last : std::vector{2L, 3L}) {
        lists->shape.push_back(extent);
      }
      rw::Call call = call_of(RW_OP_ALL_REDUCE, 3, 0, 6);
      call.lists = lists;
      finish(process, call);
    }
  };
  job.processes[1].ring = 16;
  for (int i = 0; i < 100; ++i) reduce({2, 3});
  for (int i = 0; i < 10; ++i, job.pass(1s)) reduce({2, 1, 3});
  CHECK(kind_of(job) == "none");
  CHECK(asks == 1);
  reduce({3, 2});
  job.pass(2s);
  CHECK(kind_of(job) == "shape-mismatch");
}

TEST_CASE("the audit compares a send with its recv") {
  Job job(2, "nccl");
  finish(job.processes[0], call_of(RW_OP_SEND, 3, 1, 8));
  finish(job.processes[1], call_of(RW_OP_RECV, 4, 0, 9));
  job.pass(2s);
  CHECK(contains(text_of(job), "a send from rank 0 and its recv on rank 1 disagree on the length"));
}

TEST_CASE("at 1,000 ranks the traffic is a few messages a rank") {
  constexpr std::size_t ranks = 1000;
  Job job(ranks, "nccl", 200ms);
  const Traffic traffic(job);

  SUBCASE("for a deadlock") {
    send_in_a_ring(job);
    pass_until_failure(job);
    CHECK(contains(text_of(job), "ranks 0-999 wait for each other"));
  }
  SUBCASE("for a mismatch between two far ranks of an all_to_all_v") {
    for (Process& process : job.processes) {
      auto lists = std::make_shared<rw::CallLists>();
      for (std::size_t peer = 0; peer < ranks; ++peer) {
        lists->input_counts.push_back(process.history.rank == 100 && peer == 900 ? 1 : 0);
        lists->output_counts.push_back(0);
      }
      rw::Call call = call_of(RW_OP_ALL_TO_ALL_V, 3, 0, 0);
      call.lists = lists;
      finish(process, call);
    }
    pass_until_failure(job);
    CHECK(contains(text_of(job), "rank 100 has 1 element for rank 900, which expects 0"));
  }
  CHECK(traffic.messages < 12 * ranks);
}

TEST_CASE("at 1,000 ranks, one that stays knows where some of those that left were") {
  constexpr std::size_t ranks = 1000;
  Job job(ranks, "gloo", 200ms);
  const Traffic traffic(job);
  for (Process& process : job.processes) {
    finish(process, call_of(RW_OP_ALL_REDUCE, 3));
    if (process.history.rank != 500) process.close(0);
  }
  issue_and_block(job.processes[500], call_of(RW_OP_BARRIER, 4));
  job.pass(2s);
  CHECK(contains(text_of(job), "never reach barrier #2"));
  CHECK(contains(text_of(job), "model.cpp:3  left the group  after this all_reduce"));
  CHECK(traffic.messages < 16 * ranks);
}

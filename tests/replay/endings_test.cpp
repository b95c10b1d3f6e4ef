// How ranks stood when their records were last written decides who, if anyone, is to blame.
#include <doctest/doctest.h>

#include <csignal>

#include "replay/jobs.hpp"
#include "support/command.hpp"

namespace {

using namespace test;
using Kind = Ending::Kind;
using rw::record::Wait;

void expect(const std::string& expected, const Report& report, std::string_view words = {}) {
  INFO(report);
  CHECK(outline(report) == expected);
  CHECK(contains(report.text(), words));
}

// All three have made the call at line 10, and the first two have gone on to line 20.
std::vector<Rank> rank_2_is_absent() {
  std::vector<Rank> job = job_of(3);
  for (Rank& rank : job) rank.all_reduce(10);
  job[0].all_reduce(20);
  job[1].all_reduce(20);
  return job;
}

std::vector<Rank> stopped(std::vector<Rank> job) {
  for (Rank& rank : job) rank.end(Kind::signalled, SIGTERM);
  return job;
}

}  // namespace

TEST_CASE("a rank that is absent is blamed only if it can no longer come") {
  std::vector<Rank> job = rank_2_is_absent();
  job[0].blocked();
  job[1].blocked();
  const std::string late = "inconclusive; warning missing-rank 0,1@20 2@10";
  expect(late, replay(job), "rank 2 had not reached all_reduce #2 in group \"world\"");

  job[2].end(Kind::vanished);
  expect(late, replay(job), "rank 2: the process ended with no last word");
  job[2].end(Kind::signalled, SIGTERM);
  expect(late, replay(job), "rank 2: the process was killed by SIGTERM");

  job[2].exit();
  expect("missing-rank 0,1@20 2@10", replay(job), "rank 2 never reaches all_reduce #2");
  job[2].exit(3);
  expect("rank-failed 2@10; missing-rank 0,1@20 2@10", replay(job), "it exited with status 3");
  job[2].end(Kind::signalled, SIGSEGV);
  expect("rank-failed 2@10; missing-rank 0,1@20 2@10", replay(job), "it was killed by SIGSEGV");
  job[2].end(Kind::running).close();
  expect("missing-rank 0,1@20 2@10", replay(job), "left the group");
}

TEST_CASE("a killed rank is named, and the survivors that then gave up are not") {
  std::vector<Rank> job = rank_2_is_absent();
  job[0].failed(RW_ERROR_PEER_LOST, 2).close().exit(1);
  job[1].failed(RW_ERROR_PEER_LOST, 0).close().end(Kind::signalled, SIGABRT);
  job[2].end(Kind::vanished);
  expect("rank-failed 2@10; missing-rank 0,1@20 2@10", replay(job), "kill -9");

  // Without its record, it may as well have been a victim.
  expect("inconclusive; warning missing-rank 0,1@20 2@0", replay(job, {2}), "it went wrong\n");
}

TEST_CASE("ranks that time out on a late one are not blamed for leaving") {
  std::vector<Rank> job = rank_2_is_absent();
  job[0].failed(RW_ERROR_TIMEOUT).close().exit(1);
  job[1].failed(RW_ERROR_PEER_LOST, 0).close().exit(1);
  expect("inconclusive; warning missing-rank 0,1@20 2@10", replay(job));

  job[2].all_reduce(20).failed(RW_ERROR_PEER_LOST, 0).close().exit(1);
  expect("inconclusive", replay(job), "the unfinished calls all match");
}

TEST_CASE("when a scheduler stops a job, the first rank to go is not the cause") {
  std::vector<Rank> job = rank_2_is_absent();
  job[0].blocked();
  job[1].failed(RW_ERROR_PEER_LOST, 0);
  for (Rank& rank : job) rank.end(Kind::signalled, SIGTERM);
  expect("inconclusive; warning missing-rank 0,1@20 2@10", replay(job));
}

TEST_CASE("a deadlock is found however it was ended") {
  std::vector<Rank> job = job_of(2);
  job[0].send(10, 1);
  job[1].send(10, 0);
  SUBCASE("by a scheduler") {
    for (Rank& rank : job) rank.blocked().end(Kind::signalled, SIGTERM);
  }
  SUBCASE("by a timeout") {
    for (Rank& rank : job) rank.failed(RW_ERROR_TIMEOUT);
  }
  SUBCASE("by the watchdog, and a handler then made other calls") {
    job[0].failed(RW_ERROR_ABORTED).in("other").barrier(30).blocked();
    job[1].failed(RW_ERROR_ABORTED).in("other").all_reduce(40).blocked();
  }
  SUBCASE("by killing one rank") {
    job[0].blocked().end(Kind::vanished);
    job[1].failed(RW_ERROR_PEER_LOST, 0).close().exit(1);
  }
  expect("deadlock 0@10 1@10", replay(job));
}

TEST_CASE("a cycle of waits is only a warning while a thread of one of its ranks may break it") {
  std::vector<Rank> job = job_of(2);
  job[0].all_reduce(10).blocked().in("other");
  job[1].in("other").all_reduce(20).blocked();
  const std::string unproved = "inconclusive; warning deadlock 0@10 1@20";
  expect(unproved, replay(job), "unless another thread");
  job[0].end(Kind::signalled, SIGTERM);
  expect(unproved, replay(job));
  expect("deadlock 0@10 1@20", replay(stopped(job)));
}

TEST_CASE("a short send that is on record as unfinished was not buffered") {
  std::vector<Rank> job = job_of(2, "ucx");
  job[0].send(10, 1).failed(RW_ERROR_ABORTED).exit(1);
  SUBCASE("in a cycle") {
    job[1].send(20, 0).failed(RW_ERROR_ABORTED).exit(1);
    const Report report = replay(job);
    expect("deadlock 0@10 1@20", report, "ucx model");
  }
  SUBCASE("to a rank that waits elsewhere") {
    job[1].barrier(20).failed(RW_ERROR_TIMEOUT).exit(1);
    expect("deadlock 0@10 1@20", replay(job));
  }
}

TEST_CASE("calls that are merely pending are no deadlock") {
  std::vector<Rank> job = job_of(2);
  job[0].recv(10, 1).blocked();
  job[1].recv(10, 0);
  SUBCASE("a rank does not wait") { job[1].pending(); }
  SUBCASE("it polls") { job[1].blocked().history.waits[0].timeout_ns = 1000; }
  SUBCASE("its wait was not recorded in full") {
    job[1].blocked().history.waits[0].abridged = true;
  }
  SUBCASE("another of its threads is at work") {
    job[1].blocked().in("own", {1}).barrier(20).history.events.back().thread = 7;
  }
  expect("inconclusive; warning unmatched-p2p 0@10 1@" +
             std::string(job[1].history.events.size() > 1 ? "20" : "10"),
         replay(job));
}

TEST_CASE("streams can deadlock while no thread waits") {
  std::vector<Rank> job = job_of(2, "nccl");
  job[0].in("a").all_reduce(10).pending().on_stream(5).in("b").all_reduce(11).pending();
  job[1].in("b").all_reduce(20).pending().on_stream(5).in("a").all_reduce(21).pending();
  expect("inconclusive", replay(job));
  for (Rank& rank : job) rank.on_stream(5);
  expect("deadlock 0@10 0@11 1@21 1@20", replay(job), "queued behind");
}

TEST_CASE("a hang is found under thousands of queued calls") {
  std::vector<Rank> job = job_of(2, "nccl");
  for (int step = 0; step < 3000; ++step) job[0].all_reduce(10).pending();
  job[0].all_reduce(11).blocked();
  expect("inconclusive; warning missing-rank 0@10 1@0", replay(job), "all_reduce #1 ");
  job[1].in("other").barrier(20).blocked();
  CHECK(replay(stopped(job)) == rankwise::FindingKind::deadlock);
}

TEST_CASE("a thread in a plugin is blocked there only at a first contact") {
  std::vector<Rank> job = job_of(3, "nccl");
  bool is_first = true;
  SUBCASE("the first") {}
  SUBCASE("a later one") { is_first = false; }
  for (int rank = 0; rank < 3; ++rank) {
    if (!is_first) job[rank].send(5, (rank + 1) % 3).recv(6, (rank + 2) % 3);
    job[rank].send(10, (rank + 1) % 3).blocked().history.waits[0].kind = Wait::Kind::start;
  }
  const Report report = replay(stopped(job));
  CHECK((report == rankwise::FindingKind::deadlock) == is_first);
}

TEST_CASE("what a buffer let through is no deadlock, unless its receiver never came") {
  std::vector<Rank> job = job_of(2, "nccl");
  job[0].send(10, 1).recv(11, 1).close().exit();
  job[1].send(10, 0).recv(11, 0);
  expect("clean", replay(job));
  job[1].send(12, 0).close().exit();
  expect("unmatched-p2p 1@12 0@11", replay(job));
}

TEST_CASE("a hang after a recovery is found") {
  std::vector<Rank> job = rank_2_is_absent();
  job[2].end(Kind::vanished);
  for (Rank& rank : std::span(job).first(2)) {
    rank.failed(RW_ERROR_PEER_LOST, 2).close().in("shrunk", {0, 1}).all_reduce(30);
  }
  expect("rank-failed 2@10", replay(job));
  job[0].recv(40, 1).blocked();
  job[1].recv(40, 0).blocked();
  for (Rank& rank : std::span(job).first(2)) rank.end(Kind::signalled, SIGTERM);
  expect("deadlock 0@40 1@40", replay(job));
}

TEST_CASE("a rank that dies after a recovery is named too") {
  std::vector<Rank> job = rank_2_is_absent();
  job[2].end(Kind::vanished);
  for (Rank& rank : std::span(job).first(2)) {
    rank.failed(RW_ERROR_PEER_LOST, 2).close().in("shrunk", {0, 1}).all_reduce(30);
  }
  job[0].all_reduce(40).failed(RW_ERROR_PEER_LOST, 1).close().exit(1);
  job[1].end(Kind::vanished);
  expect("rank-failed 2@10 1@30; missing-rank 0,1@20 2@10", replay(job), "ranks 1-2 failed");
}

TEST_CASE("ranks that gave a group up are not late for what a straggler calls there afterwards") {
  std::vector<Rank> job = rank_2_is_absent();
  job[0].failed(RW_ERROR_TIMEOUT);
  job[1].failed(RW_ERROR_ABORTED);
  for (Rank& rank : std::span(job).first(2)) {
    rank.close().in("shrunk", {0, 1}).all_reduce(30).close().exit();
  }
  job[2].all_reduce(20);
  SUBCASE("a collective") { job[2].all_reduce(21); }
  SUBCASE("a send") { job[2].send(21, 0); }
  job[2].failed(RW_ERROR_ABORTED).close().exit(1);
  expect("inconclusive", replay(job), "a call of rank 0 failed");
}

TEST_CASE("ranks of one process wait together") {
  std::vector<Rank> job = job_of(2, "nccl");
  job[1].history.process = 0;
  job[0].all_reduce(10).blocked();
  expect("deadlock 0@10", replay(stopped(job)), "waits for its own process");
}

TEST_CASE("a job is clean only if every rank is accounted for") {
  std::vector<Rank> job = job_of(2);
  for (Rank& rank : job) rank.all_reduce(10);
  expect("clean", replay(job));
  expect("inconclusive", replay(job, {1}), "no record");
  job[1].history.damaged = true;
  expect("inconclusive", replay(job), "rank 1: the record is damaged");
  job[1].history.damaged = false;
  job[1].end(Kind::vanished);
  expect("inconclusive", replay(job));
  job[1].close();  // as a child of Python's multiprocessing does, before its _exit
  expect("clean", replay(job));
}

TEST_CASE("rings that wrapped at different places align") {
  std::vector<Rank> job = job_of(3, "nccl");
  for (std::uint64_t step = 1; step <= 40; ++step) {
    for (Rank& rank : job) rank.all_reduce(10, step);
    job[0].send(11, 1, 0, step);
    job[1].recv(12, 0, 0, step);
  }
  job[0].wrap(7);
  job[1].wrap(30);
  job[2].wrap(9);
  expect("clean", replay(job), "only the latest calls");

  SUBCASE("a mismatch keeps its number") {
    for (Rank& rank : job) rank.all_reduce(20, rank.history.rank == 1 ? 3 : 4);
    expect("count-mismatch 0,2@20 1@20", replay(job), "all_reduce #41");
    expect("count-mismatch 0@20 1@20", replay(job, {2}), "all agreed on all_reduce #38");
  }
  SUBCASE("one that a third rank no longer has is still found") {
    job[2].history.events.front().call.count = 1;
    expect("count-mismatch 1@10 2@10", replay(job), "all_reduce #32");
  }
}

TEST_CASE("tagged transfers are paired after a wrap only where their tags agree") {
  std::vector<Rank> job = job_of(2);
  for (std::uint64_t step = 1; step <= 10; ++step) {
    job[0].send(10, 1, 1, step).send(11, 1, 2, 100 + step);
    job[1].recv(20, 0, 2, 100 + step).recv(21, 0, 1, step);
  }
  job[0].send(12, 1, 1).blocked();
  job[1].recv(22, 0, 2).blocked();
  for (std::size_t kept = 1; kept < 8; ++kept) {
    std::vector<Rank> wrapped = job;
    wrapped[0].wrap(kept);
    wrapped[1].wrap(9 - kept);
    expect("deadlock 0@12 1@22", replay(stopped(wrapped)));
  }
}

TEST_CASE("a call whose arguments did not fit the record is compared by its kind") {
  std::vector<Rank> job = rank_2_is_absent();
  job[0].blocked();
  job[1].blocked().history.events.back().abridged = true;
  job[1].history.events.back().call.type = {};
  job[2].exit();
  expect("missing-rank 0,1@20 2@10", replay(job), "only the kind was compared of 1 collective");
}

TEST_CASE("a rank that came after the others had timed out is named, as their error named it") {
  const auto message_after = [](const std::string& error) {
    std::vector<Rank> job = job_of(2);
    job[0].all_reduce(5).failed(RW_ERROR_TIMEOUT).exit(1);
    job[0].history.members[0].failure_text = error;
    job[1].all_reduce(5).failed(RW_ERROR_PEER_LOST).exit(1);
    const Report report = replay(job);
    CHECK(outline(report).starts_with("inconclusive"));
    return report.findings.empty() ? "" : report.findings[0].message;
  };
  CHECK(message_after("timed out\nnote: all_reduce #1 waits for rank 1\n  rank 1 running") ==
        "when rank 0 timed out, all_reduce #1 was waiting for rank 1");
  CHECK(message_after("timed out (rank 1 is not answering: stopped, or cut off from this rank)") ==
        "when rank 0 timed out, rank 1 did not answer");
  CHECK(message_after("timed out").empty());
}

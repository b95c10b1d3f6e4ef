// What each fault does to the ranks that outlive it.
#include <doctest/doctest.h>

#include <map>
#include <set>

#include "rankwise/sim.hpp"
#include "support/command.hpp"

using namespace rankwise;
using namespace std::chrono_literals;
using test::contains;

namespace {

using Faults = std::vector<std::string>;
using Numbers = std::vector<int>;
using Seen = std::vector<std::string>;

constexpr std::array models{sim::Model::nccl, sim::Model::gloo, sim::Model::ucx};

// "ok", or the error. A rank that a fault struck down unwinds with `aborted`.
template <class Calls>
std::string outcome_of(Calls calls) {
  try {
    calls();
    return "ok";
  } catch (const Error& error) {
    if (error.status() == Status::timeout) return "timeout";
    if (error.status() == Status::aborted) return "aborted";
    REQUIRE(error.status() == Status::peer_lost);
    std::string text = "lost";
    for (const int rank : error.lost_ranks()) text += " " + std::to_string(rank);
    return text;
  }
}

// What `program` returns on each rank, in a run that must be clean.
template <class Program>
Seen observe(const sim::Options& options, Program program) {
  Seen seen(static_cast<std::size_t>(options.ranks));
  const sim::Report report = sim::run(options, [&](Communicator& comm) {
    std::string& own = seen[static_cast<std::size_t>(comm.rank())];
    own = program(comm);
  });
  CHECK(report == sim::Verdict::clean);
  CHECK(report.faults.size() == options.faults.size());
  return seen;
}

// How many of three sums ended, and then why no more did.
std::string three_sums(Communicator& comm) {
  int ended = 0;
  const std::string outcome = outcome_of([&] {
    for (; ended < 3; ++ended) {
      Numbers one{1};
      comm.all_reduce(one).wait();
      CHECK(one[0] == comm.size());
    }
  });
  return std::to_string(ended) + " " + outcome;
}

std::string members_after_shrink(Communicator& comm) {
  std::string members;
  const std::string outcome = outcome_of([&] {
    Communicator shrunk = comm.shrink();
    Numbers ranks(static_cast<std::size_t>(shrunk.size()));
    const Numbers own{comm.rank()};
    shrunk.all_gather(own, ranks).wait();
    for (const int rank : ranks) members += std::to_string(rank);
  });
  return outcome == "ok" ? members : outcome;
}

std::string sums_and_shrink(Communicator& comm) {
  three_sums(comm);
  return members_after_shrink(comm);
}

std::string refusal_of(const sim::Options& options) {
  try {
    sim::run(options, [](Communicator&) { FAIL("the program ran"); });
  } catch (const Error& error) {
    CHECK(error.status() == Status::invalid_argument);
    return error.what();
  }
  return "nothing";
}

}  // namespace

TEST_CASE("each fault gives the survivors the error of a real backend, at the right operation") {
  for (const sim::Model model : models) {
    CAPTURE(to_string(model));
    const auto under = [&](const std::string& fault) {
      return observe({.ranks = 3, .model = model, .faults = {fault}}, three_sums);
    };
    CHECK(under("crash:1@1") == Seen{"0 lost 1", "0 aborted", "0 lost 1"});
    CHECK(under("crash:2@3") == Seen{"2 lost 2", "2 lost 2", "2 aborted"});
    CHECK(under("stall:0@1") == Seen{"0 aborted", "0 timeout", "0 timeout"});
    CHECK(under("delay:1@1,for=10m") == Seen{"3 ok", "3 ok", "3 ok"});
    CHECK(under("delay:1@1,for=601s") == Seen{"0 timeout", "0 lost", "0 timeout"});
    CHECK(under("cut:1@2,to=2") == Seen{"1 timeout", "1 timeout", "1 timeout"});
    CHECK(under("cut:1@3") == Seen{"2 timeout", "2 timeout", "2 timeout"});
  }
}

TEST_CASE("a fault midway ends its operation on some survivors and not on others, by the seed") {
  std::set<Seen> splits;
  for (std::uint64_t seed = 0; seed < 12; ++seed) {
    Seen seen = observe({.ranks = 4, .seed = seed, .faults = {"crash:3@2,midway"}}, three_sums);
    seen.pop_back();
    CHECK(std::set(seen.begin(), seen.end()) == std::set<std::string>{"1 lost 3", "2 lost 3"});
    splits.insert(seen);
  }
  CHECK(splits.size() > 2);
}

TEST_CASE("a cut link spares the transfers that do not use it") {
  const auto greet_rank_0 = [](Communicator& comm) {
    return outcome_of([&] {
      Numbers value{0};
      if (comm.rank() != 0) return comm.send(value, 0).wait();
      comm.recv(value, 1).wait();
      comm.recv(value, 2).wait();
    });
  };
  CHECK(observe({.ranks = 3, .faults = {"cut:0@1,to=2"}}, greet_rank_0) ==
        Seen{"timeout", "ok", "timeout"});
  CHECK(observe({.ranks = 3, .faults = {"cut:1@1,to=2"}}, greet_rank_0) == Seen{"ok", "ok", "ok"});
}

TEST_CASE("a death fails the groups that hold the rank, for good, and no other") {
  const auto program = [](Communicator& comm) {
    Communicator pair = comm.split(comm.rank() / 2, 0).get();
    const std::string in_world = three_sums(comm);
    return in_world + ", " + outcome_of([&] { comm.barrier().wait(); }) + ", " + three_sums(pair);
  };
  const Seen seen = observe({.ranks = 4, .faults = {"crash:3@2"}}, program);
  CHECK(seen[0] == "1 lost 3, lost 3, 3 ok");
  CHECK(seen[2] == "1 lost 3, lost 3, 0 lost 3");
}

TEST_CASE("polling and timed waits see a death, and a timed wait leaves its group usable") {
  const auto polls = [](Communicator& comm) {
    comm.barrier().wait();
    return outcome_of([&] {
      Work work = comm.barrier();
      while (!work.test()) {
      }
    });
  };
  CHECK(observe({.ranks = 2, .faults = {"crash:1@2"}}, polls)[0] == "lost 1");

  const auto counts_minutes = [](Communicator& comm) {
    comm.barrier().wait();
    Work work = comm.barrier();
    int minutes = 0;
    while (!work.wait_for(1min)) ++minutes;
    return std::to_string(minutes);
  };
  CHECK(observe({.ranks = 2, .faults = {"delay:1@2,for=1230s"}}, counts_minutes) ==
        Seen{"20", "0"});
}

TEST_CASE("a crash takes all the ranks of its process, and the others shrink together") {
  std::map<int, int> sizes;
  const auto program = [&](std::span<Communicator> comms) {
    Batch batch;
    for (Communicator& comm : comms) batch.on(comm).barrier();
    if (outcome_of([&] { batch.submit().wait(); }) == "aborted") return;
    sizes[comms[0].rank()] = shrink_all(comms).back().size();
  };
  CHECK(sim::run_processes({.devices = {2, 2, 1}, .faults = {"crash:3@1"}}, program) ==
        sim::Verdict::clean);
  CHECK(sizes == std::map<int, int>{{0, 3}, {4, 3}});
}

TEST_CASE("an abort fails the other ranks' calls, and a shrink leaves out who has closed") {
  const auto aborts = [](Communicator& comm) {
    if (comm.rank() == 1) comm.abort();
    return three_sums(comm);
  };
  CHECK(observe({.ranks = 3}, aborts) == Seen{"0 lost", "0 aborted", "0 lost"});
  const auto retires = [](Communicator& comm) {
    return comm.rank() == 1 ? "retired" : members_after_shrink(comm);
  };
  CHECK(observe({.ranks = 3}, retires) == Seen{"02", "retired", "02"});
}

TEST_CASE("a shrink waits out the silent, and only a quorum goes on") {
  const auto under = [](int ranks, const Faults& faults) {
    return observe({.ranks = ranks, .faults = faults}, sums_and_shrink);
  };
  CHECK(under(3, {"crash:0@2", "crash:1@2"})[2] == "2");
  CHECK(under(3, {"stall:0@2"})[1] == "12");
  CHECK(under(3, {"stall:0@2", "stall:1@2"})[2] == "timeout");
  CHECK(under(2, {"stall:1@2"})[0] == "0");
  CHECK(under(2, {"stall:0@2"})[1] == "timeout");
  CHECK(under(3, {"cut:1@2"}) == Seen{"02", "timeout", "02"});
  CHECK(under(3, {"delay:1@2,for=15m"}) == Seen{"012", "012", "012"});
  CHECK(under(3, {"delay:1@2,for=25m"}) == Seen{"02", "aborted", "02"});
}

TEST_CASE("news goes around a cut link only through a rank that is there and linked") {
  const auto under = [](const Faults& faults) {
    return observe({.ranks = 3, .faults = faults}, sums_and_shrink);
  };
  CHECK(under({"cut:1@2,to=0", "cut:1@2,to=2"}) == Seen{"02", "timeout", "02"});
  const Seen seen = under({"crash:2@1", "cut:0@1,to=1"});
  CHECK(seen[0] == "0");
  CHECK(seen[1] == "timeout");
}

TEST_CASE("a cut within one process tests nothing, and a sweep passes over it") {
  const auto under = [](const std::string& fault) {
    return sim::run_processes({.devices = {2, 1}, .faults = {fault}},
                              [](std::span<Communicator> comms) {
                                Batch batch;
                                for (Communicator& comm : comms) batch.on(comm).barrier();
                                outcome_of([&] { batch.submit().wait(); });
                              });
  };
  const sim::Report idle = under("cut:0@1,to=1");
  CHECK(idle == sim::Verdict::inconclusive);
  CHECK(contains(idle.text(), "no other process is at the link's far end"));
  const sim::Report swept = under("cut:0@1,to=*");
  CHECK(swept == sim::Verdict::clean);
  CHECK(swept.faults_tried == 1);
}

TEST_CASE("a survivor that lets the error escape, hangs or mismatches is a finding") {
  const sim::Options options{.ranks = 3, .faults = {"crash:2@1"}};
  const sim::Report escaped = sim::run(options, [](Communicator& comm) { comm.barrier().wait(); });
  REQUIRE(escaped == FindingKind::rank_failed);
  CHECK(escaped.findings[0].ranks == Numbers{0, 1});
  CHECK(contains(escaped.text(), "crash:2@1  crashes before this barrier"));
  CHECK(contains(escaped.replay, R"(.faults = {"crash:2@1"})"));

  const auto after_recovery = [&](auto calls) {
    return sim::run(options, [&](Communicator& comm) {
      three_sums(comm);
      Communicator shrunk = comm.shrink();
      calls(shrunk, comm.rank());
    });
  };
  Numbers value{0};
  CHECK(after_recovery([&](Communicator& comm, int rank) { comm.send(value, 1 - rank).wait(); }) ==
        FindingKind::deadlock);
  CHECK(after_recovery([](Communicator& comm, int rank) {
          if (rank == 0) comm.barrier().wait();
        }) == FindingKind::missing_rank);
  CHECK(after_recovery([&](Communicator& comm, int rank) { comm.broadcast(value, rank).wait(); }) ==
        FindingKind::root_mismatch);
}

TEST_CASE("ranks that give up after an error leave no finding behind, in any group") {
  const auto program = [](Communicator& comm) {
    Communicator row = comm.split(comm.rank() / 2, 0).get();
    Communicator column = comm.split(comm.rank() % 2, 0).get();
    return outcome_of([&] {
      row.barrier().wait();
      column.barrier().wait();
    });
  };
  CHECK(observe({.ranks = 4, .faults = {"crash:3@1"}}, program) ==
        Seen{"lost", "lost 3", "lost 3", "aborted"});
}

TEST_CASE("a rank gets its error although others never stop communicating") {
  bool has_heard = false;
  const auto program = [&](Communicator& comm) {
    Communicator own = comm.split(comm.rank(), 0).get();
    while (comm.rank() == 0 && !has_heard) own.barrier().wait();
    const std::string outcome = three_sums(comm);
    has_heard = true;
    return outcome;
  };
  CHECK(observe({.ranks = 3, .faults = {"crash:2@1"}, .timeout = 10min}, program)[1] == "0 lost 2");
}

TEST_CASE("a fault that is never injected makes the run inconclusive") {
  const sim::Report report = sim::run({.ranks = 2, .faults = {"crash:1@4"}}, three_sums);
  CHECK(report == sim::Verdict::inconclusive);
  CHECK(contains(report.text(), "crash:1@4 was not injected"));
  CHECK(sim::run({.faults = {"crash:*@*"}}, [](Communicator&) {}) == sim::Verdict::inconclusive);
}

TEST_CASE("a malformed fault is refused before the program runs, with the reason") {
  const std::map<std::string, std::string> reasons{
      {"", "KIND:RANK@OPERATION"},
      {"crash:1", "KIND:RANK@OPERATION"},
      {"melt:1@1", "none of crash, stall, delay and cut"},
      {"crash:one@1", "the rank is \"one\""},
      {"crash:-1@1", "the rank is \"-1\""},
      {"crash:4@1", "there is no rank 4"},
      {"crash:1@0", "a number from 1"},
      {"crash:1@99999999999999999999", "the operation is"},
      {"crash:1@1,", "has no setting \"\""},
      {"crash:1@1,for=1s", "a crash has no setting"},
      {"crash:1@1,midway,midway", "twice"},
      {"crash:1@1,\x1b[2J", "\\x1"},
      {"delay:1@1", "how long"},
      {"delay:1@1,for=-3s", "a positive time"},
      {"cut:1@1,to=1", "no link to itself"},
      {"cut:1@1,to=9", "there is no rank 9"}};
  for (const auto& [fault, reason] : reasons) {
    const std::string refusal = refusal_of({.ranks = 4, .faults = {fault}});
    CHECK_MESSAGE(contains(refusal, reason), refusal);
  }
  CHECK(contains(refusal_of({.faults = {"crash:*@1", "stall:1@*"}}), "one at a time"));
}

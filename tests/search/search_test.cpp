// What a search promises, whatever the program.
#include <array>
#include <atomic>
#include <thread>

#include "simulator/simulating.hpp"

using namespace rankwise;
using sim::Model;
using sim::Strategy;
using test::contains;
using test::Floats;

namespace {

using Program = std::function<void(Communicator&)>;

constexpr std::array strategies{Strategy::random, Strategy::pct, Strategy::exhaustive};

// Tests each of `steps` sums once. Rank 1 fails if those of steps 2 and 4 both say no.
Program two_slow_steps(int steps) {
  return [steps](Communicator& comm) {
    int slow = 0;
    for (int step = 1; step <= steps; ++step) {
      Floats sum{1};
      Work work = comm.all_reduce(sum);  // A
      if (!work.test() && (step == 2 || step == 4)) ++slow;
      work.wait();
    }
    if (comm.rank() == 1 && slow == 2) throw std::runtime_error("two slow steps");
  };
}

void poll_a_barrier(Communicator& comm) {
  Work work = comm.barrier();
  while (!work.test()) {
  }
}

std::string refusal_of(const sim::Options& options, const Program& program) {
  try {
    return "not refused: " + sim::run(options, program).text();
  } catch (const Error& error) {
    CHECK(error.status() == Status::invalid_argument);
    return error.what();
  }
}

void must_not_run(Communicator&) { FAIL_CHECK("the program ran"); }

}  // namespace

TEST_CASE("a failure among hundreds of choices is shrunk to the two that matter") {
  const sim::Report report = sim::run({.explore = 100}, two_slow_steps(100));
  INFO(report);
  REQUIRE(report == FindingKind::rank_failed);
  REQUIRE(report.choices.size() == 2);
  CHECK(report.choices[0].detail == "test 1 of this all_reduce #2 says not yet");
  CHECK(report.choices[1].detail == "test 1 of this all_reduce #4 says not yet");
  for (const Finding::Call& choice : report.choices) {
    CHECK(choice.ranks == std::vector{1});
    CHECK(test::label_at(choice.file, choice.line) == "A");
  }
  CHECK(report.schedule.size() < 40);
  CHECK(report.schedule.find_first_not_of("v0123456789abcdef-.") == std::string::npos);
  CHECK(contains(report.json(), "\"schedule\": \"" + report.schedule + '"'));
  CHECK(contains(report.json(), "says not yet"));
}

TEST_CASE("a search finds whatever the plain run does, in its first schedule") {
  int failing = 0;
  for (std::uint64_t seed = 0; seed < 40; ++seed) {
    const sim::Report plain = sim::run({.seed = seed}, two_slow_steps(5));
    CHECK(sim::run({.seed = seed, .explore = 1}, two_slow_steps(5)).findings == plain.findings);
    failing += plain == sim::Verdict::bug ? 1 : 0;
  }
  CHECK((failing > 0 && failing < 40));
}

TEST_CASE("the report of a search is the same on any number of threads") {
  for (const Strategy strategy : strategies) {
    for (const int steps : {3, 6}) {
      const auto json_on = [&](int threads) {
        return sim::run({.ranks = 2, .explore = 200, .strategy = strategy, .threads = threads},
                        two_slow_steps(steps))
            .json();
      };
      const std::string alone = json_on(1);
      CHECK(contains(alone, steps == 3 ? "\"clean\"" : "\"bug\""));
      for (const int threads : {0, 2, 7}) CHECK(json_on(threads) == alone);
    }
  }
}

TEST_CASE("a search stays on the caller's thread unless it is given more") {
  const std::thread::id caller = std::this_thread::get_id();
  std::atomic<bool> ran_elsewhere = false;
  std::atomic<int> runs = 0;
  const auto program = [&](bool awaits_another) {
    return [&, awaits_another](Communicator& comm) {
      if (std::this_thread::get_id() != caller) ran_elsewhere = true;
      while (awaits_another && runs > 0 && !ran_elsewhere) std::this_thread::yield();
      poll_a_barrier(comm);
      ++runs;
    };
  };
  CHECK(sim::run({.ranks = 1, .explore = 20}, program(false)) == sim::Verdict::clean);
  CHECK((runs.exchange(0) == 20 && !ran_elsewhere));
  CHECK(sim::run({.ranks = 1, .explore = 20, .threads = 2}, program(true)) == sim::Verdict::clean);
  CHECK((runs == 20 && ran_elsewhere));
}

TEST_CASE("the exhaustive search says whether it has covered everything") {
  const auto search = [](std::uint64_t most, const Program& program) {
    return sim::run({.ranks = 2, .explore = most, .strategy = Strategy::exhaustive}, program);
  };
  const sim::Report whole = search(64, two_slow_steps(3));
  CHECK((whole.exhausted && whole.schedules == 64));
  CHECK(contains(whole.text(), "64 schedules, and a search has no other"));

  const sim::Report short_of_one = search(63, two_slow_steps(3));
  CHECK((!short_of_one.exhausted && short_of_one.schedules == 63));
  CHECK(contains(short_of_one.text(), "did not cover everything"));

  const sim::Report polling = search(1000, poll_a_barrier);
  CHECK((!polling.exhausted && polling.schedules == 16));
  CHECK(contains(polling.text(), "polling has schedules without end"));
}

TEST_CASE("a program that leaves nothing open has one schedule") {
  for (const Strategy strategy : strategies) {
    const sim::Report report =
        sim::run({.model = Model::ucx, .explore = 100, .strategy = strategy}, [](auto& comm) {
          const Floats mine{1};
          Floats theirs(1);
          test::pass_around(comm, mine, theirs).wait();
          comm.broadcast(theirs, 0).wait();
        });
    CHECK((report == sim::Verdict::clean && report.exhausted && report.schedules == 1));
  }
}

TEST_CASE("a timed wait is not cut short by a search") {
  test::expect("clean", {.explore = 50}, [](Communicator& comm) {
    poll_a_barrier(comm);
    if (!comm.barrier().wait_for(std::chrono::seconds(1))) throw std::runtime_error("timed out");
  });
}

TEST_CASE("a search that stops after some operations invents no hang of a buffered send") {
  const auto program = [](Communicator& comm) {
    Floats values(1);
    for (;;) {
      if (comm.rank() < 2) {
        comm.send(values, 1 - comm.rank()).wait();
        comm.recv(values, 1 - comm.rank()).wait();
      } else {
        (comm.rank() == 2 ? comm.send(values, 3) : comm.recv(values, 2)).wait();
      }
    }
  };
  CHECK(test::expect("clean", {.model = Model::ucx, .explore = 1, .stop_after = 6}, program)
            .stopped_early);
}

TEST_CASE("a schedule in which ranks poll for ever is inconclusive, and can be replayed") {
  const auto program = [](Communicator& comm) {
    Work work = comm.barrier();
    const bool was_slow = !work.test();
    work.wait();
    if (comm.rank() == 0 || !was_slow) poll_a_barrier(comm);
  };
  const sim::Report found = sim::run({.ranks = 2, .model = Model::gloo, .explore = 8}, program);
  INFO(found);
  CHECK((found == sim::Verdict::inconclusive && found.schedules == 8 && found.choices.size() == 1));
  const sim::Report again =
      sim::run({.ranks = 2, .model = Model::gloo, .schedule = found.schedule}, program);
  CHECK((again == sim::Verdict::inconclusive && again.waiting == found.waiting));
}

TEST_CASE("a failure that does not come again is reported as that") {
  int runs = 0;
  const sim::Report report = sim::run({.ranks = 1, .explore = 10}, [&](Communicator& comm) {
    poll_a_barrier(comm);
    if (++runs == 3) throw std::runtime_error("the third run");
  });
  INFO(report);
  CHECK((report == FindingKind::rank_failed && report.schedules == 3 && !report.repeatable));
  CHECK(contains(report.text(), "did not come again with the same choices"));
  CHECK_FALSE(contains(report.text(), "no unusual choice"));
}

TEST_CASE("a malformed schedule is refused before the program runs") {
  const std::string good = sim::run({.explore = 100}, two_slow_steps(5)).schedule;
  REQUIRE(good.size() > 20);
  const auto refusal = [](const std::string& text) {
    return refusal_of({.schedule = text}, must_not_run);
  };
  CHECK(contains(refusal("banana"), "it is malformed"));
  CHECK(contains(refusal("\x1b[2J-1"), "\\x1b[2J"));
  CHECK(contains(refusal("v2" + good.substr(2)), "another version"));
  CHECK(refusal(std::string(100'000, '-')).size() < 300);
  for (std::size_t at = 3; at < good.size(); ++at) {
    CHECK(contains(refusal(good.substr(0, at)), "cut short or mistyped"));
    std::string mistyped = good;
    mistyped[at] = mistyped[at] == '0' ? '1' : '0';
    CHECK(contains(refusal(mistyped), "cut short or mistyped"));
  }
}

TEST_CASE("a schedule is refused with other options or another program") {
  const std::string schedule = sim::run({.explore = 100}, two_slow_steps(5)).schedule;
  for (const sim::Options& options : {sim::Options{.ranks = 3, .schedule = schedule},
                                      {.model = Model::gloo, .schedule = schedule},
                                      {.seed = 1, .schedule = schedule}}) {
    CHECK(contains(refusal_of(options, must_not_run), "it was made with other"));
  }
  const auto another = [](Communicator& comm) {
    comm.barrier().wait();
    FAIL_CHECK("it got past its first call");
  };
  CHECK(contains(refusal_of({.schedule = schedule}, another), "a different program"));
  CHECK(contains(refusal_of({.schedule = schedule}, two_slow_steps(3)), "never comes to one"));
}

TEST_CASE("options of a search that contradict each other are refused") {
  CHECK(contains(refusal_of({.explore = 5, .schedule = "v1-0"}, must_not_run), "drop one"));
  CHECK(contains(refusal_of({.strategy = Strategy::pct}, must_not_run), "needs explore"));
  CHECK(contains(refusal_of({.explore = 5, .threads = -1}, must_not_run), "threads is -1"));
}

TEST_CASE("a search whose runs are stopped early does not claim to have covered everything") {
  for (const auto strategy : {sim::Strategy::random, sim::Strategy::exhaustive}) {
    const sim::Report report = sim::run(
        {.ranks = 2, .explore = 50, .strategy = strategy, .stop_after = 1}, [](Communicator& comm) {
          for (int i = 0; i < 3; ++i) comm.barrier().wait();
          Work work = comm.barrier();
          if (!work.test()) work.wait();
        });
    CHECK(report == sim::Verdict::clean);
    CHECK_FALSE(report.exhausted);
    CHECK(test::contains(report.text(), "the search did not cover everything"));
  }
}

TEST_CASE("a search that meets a wait with a timeout does not claim to have covered everything") {
  const sim::Report report = sim::run({.ranks = 2, .explore = 50}, [](Communicator& comm) {
    CHECK(comm.barrier().wait_for(std::chrono::milliseconds(1)));
  });
  CHECK_FALSE(report.exhausted);
  CHECK(test::contains(report.text(), "never makes a wait with a timeout run out"));
}

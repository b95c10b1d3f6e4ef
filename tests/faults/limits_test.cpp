// Fibers that overflow or never end, and too many of them.
#include <doctest/doctest.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstring>
#include <thread>

#include "rankwise/sim.hpp"
#include "support/command.hpp"

using namespace rankwise;
using namespace std::chrono_literals;
using test::contains;

namespace {

using Program = std::function<void(Communicator&)>;

void recurse(const std::function<void()>& at_each_level, std::uint64_t levels = ~0ULL) {
  at_each_level();
  if (levels > 0) recurse(at_each_level, levels - 1);
}

void use_large_frame() {
  std::array<volatile char, 3'000'000> large;
  large.front() = 1;
}

// Rank 1 runs `trouble` between two barriers.
sim::Report run_with(sim::Options options, const Program& trouble) {
  options.ranks = 3;
  return sim::run(options, [&](Communicator& comm) {
    comm.barrier().wait();
    if (comm.rank() == 1) trouble(comm);
    comm.barrier().wait();
  });
}

void check_overflow(const Program& trouble) {
  const sim::Report report = run_with({}, trouble);
  REQUIRE(report == FindingKind::rank_failed);
  CHECK(report.findings[0].message == "rank 1 failed: it overflowed its stack of 256 KiB");
  CHECK(contains(report.findings[0].help, "stack_bytes"));
}

std::atomic<int> signals_seen = 0;

}  // namespace

TEST_CASE("a fiber that overflows its stack is reported, wherever it was, and the test goes on") {
  // With a second thread the allocator takes a lock, which a dropped fiber must not hold.
  std::thread([] {
    check_overflow([](Communicator&) { recurse([] {}); });
    check_overflow([](Communicator&) { use_large_frame(); });
    check_overflow([](Communicator&) { recurse([] { std::free(std::malloc(5000)); }); });
    check_overflow([](Communicator& comm) { recurse([&] { comm.synchronize(); }); });
  }).join();
  CHECK(run_with({.stack_bytes = 4'000'000}, [](Communicator&) { use_large_frame(); }) ==
        sim::Verdict::clean);
}

TEST_CASE("ranks that all recurse through their calls overflow together") {
  const sim::Report report = sim::run({.ranks = 300, .stack_bytes = 65536}, [](Communicator& comm) {
    recurse([&] { comm.barrier().wait(); });
  });
  REQUIRE(report == FindingKind::rank_failed);
  CHECK(contains(report.findings[0].message, "overflowed its stack of 64 KiB"));
}

TEST_CASE("a run that never ends is inconclusive at its timeout, with where each rank is") {
  const sim::Report looping = sim::run({.timeout = 100ms}, [](Communicator& comm) {
    for (;;) comm.barrier().wait();
  });
  CHECK(looping == sim::Verdict::inconclusive);
  CHECK(!looping.repeatable);
  CHECK(contains(looping.text(), "passed its timeout"));
  CHECK(!looping.waiting.empty());

  const std::atomic<bool> flag = false;
  const std::array<std::function<void()>, 3> pastimes{[] {}, [] { std::free(std::malloc(5000)); },
                                                      [] { pause(); }};
  for (const auto& pastime : pastimes) {
    bool has_begun = false;
    sim::Report report;
    // A loaded machine may use the time up before the rank gets to spin.
    for (auto timeout = 50ms; !has_begun; timeout *= 2) {
      report = run_with({.timeout = timeout}, [&](Communicator&) {
        for (has_begun = true; !flag;) pastime();
      });
    }
    CHECK(report == sim::Verdict::inconclusive);
    CHECK_MESSAGE(contains(report.text(), "rank 1 kept the thread"), report);
    CHECK(contains(report.text(), "limits_test.cpp"));
  }
}

TEST_CASE("the program's signal handlers get their signals during a run, and are there after it") {
  for (const int number : {SIGSEGV, SIGURG}) {
    struct sigaction own {};
    struct sigaction before {};
    struct sigaction after {};
    stack_t stack_before{};
    stack_t stack_after{};
    own.sa_handler = [](int) { ++signals_seen; };
    sigaction(number, &own, &before);
    sigaltstack(nullptr, &stack_before);
    signals_seen = 0;
    const sim::Report report = run_with({}, [&](Communicator&) { raise(number); });
    sigaltstack(nullptr, &stack_after);
    sigaction(number, &before, &after);
    CHECK(report == sim::Verdict::clean);
    CHECK(signals_seen == 1);
    CHECK((after.sa_handler == own.sa_handler));
    CHECK(stack_after.ss_sp == stack_before.ss_sp);
  }
}

TEST_CASE("a stack holds nothing of the run before") {
  static constexpr unsigned char trace = 0xA7;
  const auto count_traces_and_leave_more = [] {
    std::ptrdiff_t traces = 0;
    sim::run({.ranks = 1}, [&](Communicator&) {
      std::array<volatile unsigned char, 100'000> bytes;
      traces = std::count(bytes.begin(), bytes.end(), trace);
      std::fill(bytes.begin(), bytes.end(), trace);
    });
    return traces;
  };
  count_traces_and_leave_more();
  CHECK(count_traces_and_leave_more() < 1000);  // opening leaves a few by chance
}

TEST_CASE("more fibers than the system can map are refused at once, with the remedy") {
  const auto program = [](Communicator&) { FAIL("the program ran"); };
  CHECK_THROWS_WITH_AS(sim::run({.ranks = 65537}, program), doctest::Contains("1 to 65536"), Error);
  if (std::stol(test::read_file("/proc/sys/vm/max_map_count")) > 2 * 65536) {
    MESSAGE("skipped: vm.max_map_count has room for the most ranks that there can be");
    return;
  }
  CHECK_THROWS_WITH_AS(sim::run({.ranks = 65536}, program), doctest::Contains("vm.max_map_count"),
                       Error);
}

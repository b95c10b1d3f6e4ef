// The run-twice check, on fibers.
#include <doctest/doctest.h>

#include <algorithm>
#include <random>

#include "rankwise/sim.hpp"
#include "support/command.hpp"

using namespace rankwise;
using Floats = std::vector<float>;
using Flags = std::vector<std::int32_t>;

namespace {

const sim::Options once{.ranks = 2};
const sim::Options twice{.ranks = 2, .run_twice = true};

// The comparison leaves nothing of a mark.
Flags positive_in(const Array& array) {
  Flags flags;
  for (const float value : array.to_vector<float>()) flags.push_back(value > 0 ? 1 : 0);
  return flags;
}

// A program for which rank 0 counts the runs, from 0.
template <class Program>
auto counting_runs(Program program) {
  return [program, runs = std::make_shared<int>(0)](Communicator& comm) {
    if (comm.rank() == 0) ++*runs;
    comm.barrier().wait();
    program(comm, *runs - 1);
  };
}

}  // namespace

TEST_CASE("calls that differ between runs are reported at the first, on the ranks that made it") {
  int line = 0;
  const sim::Report report = sim::run(twice, counting_runs([&](Communicator& comm, int run) {
                                        Floats values(3 + run);
                                        line = __LINE__ + 1;
                                        comm.all_reduce(values).wait();
                                        comm.broadcast(values, run % 2).wait();
                                      }));
  REQUIRE(report == FindingKind::nondeterminism);
  const std::vector<Finding::Call>& calls = report.findings.at(0).calls;
  REQUIRE(calls.size() == 2);
  CHECK((calls[0].line == line && calls[0].ranks == std::vector{0, 1}));
  CHECK(test::contains(calls[0].detail, "3 x float32"));
  CHECK(test::contains(calls[1].detail, "4 x float32"));
}

TEST_CASE("a second run that makes another call, or fails, is reported") {
  const auto goes_on = counting_runs([](Communicator& comm, int run) {
    if (run > 0) comm.barrier().wait();
  });
  CHECK(sim::run(twice, goes_on) == FindingKind::nondeterminism);
  const sim::Report report = sim::run(twice, counting_runs([](Communicator&, int run) {
                                        if (run > 0) throw std::runtime_error("the file exists");
                                      }));
  CHECK(report == FindingKind::nondeterminism);
  CHECK(test::contains(report.text(), "the file exists"));
}

TEST_CASE("a bug of the first run is reported as it is, with no second run") {
  int runs = 0;
  const sim::Report report = sim::run(twice, [&](Communicator& comm) {
    if (comm.rank() != 0) return;
    ++runs;
    comm.barrier().wait();
  });
  CHECK(report == FindingKind::missing_rank);
  CHECK(runs == 1);
}

TEST_CASE("a lost mark is found at the first call that it reaches, with its allocation and rank") {
  for (int culprit = 0; culprit < 5; ++culprit) {
    const auto program = [&](Communicator& comm) {
      std::vector<Array> arrays;
      for (int index = 0; index < 5; ++index) {
        arrays.push_back(comm.empty<float>({4}, Site{"arrays.cpp", std::uint32_t(10 + index)}));
        if (index != culprit || comm.rank() == 0) arrays.back().copy_from(Floats(4, 1));
      }
      for (int index = 0; index < 5; ++index) {
        Flags flags = positive_in(arrays[std::size_t(index)]);
        comm.all_reduce(flags).wait();
        comm.broadcast(flags, 0).wait();
      }
    };
    CHECK(sim::run(once, program) == sim::Verdict::clean);
    const sim::Report report = sim::run(twice, program);
    INFO(report);
    REQUIRE(report == FindingKind::uninitialized_data);
    const Finding& finding = report.findings.at(0);
    CHECK((finding.ranks == std::vector{1} && finding.calls.at(0).op == "all_reduce"));
    CHECK((finding.origin == Finding::Origin{1, "arrays.cpp", 10 + culprit}));
    CHECK(sim::run(twice, program).json() == report.json());
  }
}

TEST_CASE("a program that fails only with other contents in fresh memory is reported") {
  const sim::Report report = sim::run(twice, [](Communicator& comm) {
    if (positive_in(comm.empty<float>({1})).at(0) != 0) throw std::runtime_error("not empty");
  });
  CHECK(report == FindingKind::uninitialized_data);
  CHECK(test::contains(report.text(), "not empty"));
}

TEST_CASE("a message of which only a part depends on the filling may be padded, so it warns") {
  for (const std::size_t written : {0, 3}) {
    const sim::Report report = sim::run(twice, [&](Communicator& comm) {
      Flags flags = positive_in(comm.empty<float>({4}));
      std::fill_n(flags.begin(), written, 1);
      comm.broadcast(flags, 0).wait();
    });
    INFO(report);
    CHECK(report.findings.at(0).severity == (written == 0 ? Severity::error : Severity::warning));
    CHECK(report == (written == 0 ? sim::Verdict::bug : sim::Verdict::clean));
  }
}

TEST_CASE("what the check finds can be waived") {
  sim::Options options = twice;
  options.allow = {"uninitialized-data"};
  const sim::Report report = sim::run(options, [](Communicator& comm) {
    Flags flags = positive_in(comm.empty<float>({4}));
    comm.all_reduce(flags).wait();
  });
  CHECK(report == sim::Verdict::clean);
  CHECK(report.notes == std::vector<std::string>{"findings were waived by uninitialized-data"});
}

TEST_CASE("a waiver for one line hides nothing at another") {
  const auto program = [](Communicator& comm) {
    Flags first = positive_in(comm.empty<float>({4}));
    comm.all_reduce(first).wait();
    Flags second = positive_in(comm.empty<float>({4}));
    comm.all_reduce(second).wait();
  };
  const Finding::Call first = sim::run(twice, program).findings.at(0).calls.at(0);
  sim::Options options = twice;
  options.allow = {"uninitialized-data@" + first.file + ":" + std::to_string(first.line)};
  const sim::Report report = sim::run(options, program);
  REQUIRE(report == FindingKind::uninitialized_data);
  CHECK(report.findings[0].calls.at(0).line == first.line + 2);
}

TEST_CASE("a clean report says that the program was run again") {
  const auto program = [](Communicator& comm) { comm.barrier().wait(); };
  CHECK(sim::run(twice, program).notes.at(0).starts_with("run again"));
}

TEST_CASE("padding of any length and place, moved twice, adds no finding to those of one run") {
  std::mt19937 random(1);
  for (int round = 0; round < 50; ++round) {
    const std::size_t length = 2 + random() % 40;
    std::vector<int> bytes(length);  // negative if it is never written
    for (int& byte : bytes) byte = std::array{-1, 0, 0x7B, int(random() % 256)}.at(random() % 4);
    bytes[0] = 1;
    const auto program = [&](Communicator& comm) {
      std::vector<std::uint8_t> padded =
          comm.empty<std::uint8_t>({std::int64_t(length)}).to_vector<std::uint8_t>();
      for (std::size_t i = 0; i < length; ++i) {
        if (bytes[i] >= 0) padded[i] = static_cast<std::uint8_t>(bytes[i]);
      }
      comm.broadcast(padded, 0).wait();
      comm.broadcast(padded, 1).wait();
    };
    CHECK(sim::run(twice, program).findings == sim::run(once, program).findings);
  }
}

TEST_CASE("an input that changes by itself, at whichever run, is not blamed on the filling") {
  // Bit n of `history` is the program's value in run n.
  for (const unsigned history : {0b10U, 0b100U, 0b1000U, 0b1100U, ~0b11U, ~0b111U, 0b10101100U}) {
    const sim::Report report =
        sim::run(twice, counting_runs([&](Communicator& comm, int run) {
                   Flags value{static_cast<std::int32_t>(history >> run & 1)};
                   comm.all_reduce(value).wait();
                 }));
    INFO(history, report);
    CHECK(report.findings.empty());
    CHECK(test::contains(report.text(), "differ from run to run"));
  }
}

TEST_CASE("an input that varies does not hide a later one that depends on the filling") {
  const sim::Report report = sim::run(twice, counting_runs([](Communicator& comm, int run) {
                                        Flags time{run};
                                        comm.broadcast(time, 0).wait();
                                        Flags flags = positive_in(comm.empty<float>({4}));
                                        comm.all_reduce(flags).wait();
                                      }));
  REQUIRE(report == FindingKind::uninitialized_data);
  CHECK(report.findings.at(0).calls.at(0).op == "all_reduce");
}

TEST_CASE("a search runs each of its schedules twice") {
  const auto program = [](Communicator& comm) {
    Flags flags(4);
    int late = 0;
    for (int i = 0; i < 3; ++i) {
      Work work = comm.barrier();
      late += work.test() ? 0 : 1;
      work.wait();
    }
    if (late == 3) flags = positive_in(comm.empty<float>({4}));
    comm.all_reduce(flags).wait();
  };
  const sim::Report found = sim::run({.ranks = 2, .explore = 100, .run_twice = true}, program);
  REQUIRE(found == FindingKind::uninitialized_data);
  CHECK(sim::run({.ranks = 2, .schedule = found.schedule, .run_twice = true}, program).findings ==
        found.findings);
}

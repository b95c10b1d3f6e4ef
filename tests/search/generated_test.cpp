// Searches of the simulator's generated programs, which use every operation and check every value.
#include <doctest/doctest.h>

#include "simulator/generated/program.hpp"

using namespace rankwise;

namespace {

sim::Report explore(const generated::Program& program, const sim::Options& options) {
  return sim::run(options, [&](Communicator& comm) { generated::perform(program, comm); });
}

}  // namespace

TEST_CASE("no schedule gives a generated correct program a finding, or a wrong value") {
  int with_choices = 0;
  for (std::uint64_t seed = 0; seed < 150; ++seed) {
    const generated::Program program = generated::correct_program(seed);
    sim::Options options = program.options;
    options.explore = 8;
    options.strategy = seed % 2 == 0 ? sim::Strategy::random : sim::Strategy::pct;
    const sim::Report report = explore(program, options);
    INFO("seed ", seed, report);
    CHECK((report == sim::Verdict::clean && report.findings.empty()));
    with_choices += report.exhausted ? 0 : 1;
  }
  CHECK(with_choices > 75);
}

TEST_CASE("a failure that takes both a fault and a schedule is repeated by the two") {
  int with_schedule = 0;
  for (std::uint64_t seed = 0; seed < 60; ++seed) {
    const generated::Program program = generated::correct_program(seed);
    sim::Options options = program.options;
    options.faults = {"crash:0@" + std::to_string(1 + seed % 5)};
    options.explore = 8;
    const sim::Report found = explore(program, options);
    if (found.schedule.empty()) continue;
    ++with_schedule;
    options.explore = 0;
    options.schedule = found.schedule;
    INFO("seed ", seed, found);
    CHECK(explore(program, options).findings == found.findings);
  }
  CHECK(with_schedule > 10);
}

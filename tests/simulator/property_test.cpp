// Generated programs, correct and with one fault. `PROPERTY_SEEDS=N simulator_test` tries more.
#include <doctest/doctest.h>

#include <algorithm>
#include <cstdlib>
#include <map>
#include <set>

#include "simulator/generated/program.hpp"

namespace {

using namespace rankwise;
using generated::Program;

std::uint64_t seeds() {
  const char* asked = std::getenv("PROPERTY_SEEDS");
  return std::max(asked == nullptr ? 0 : std::stoull(asked), 300ULL);
}

sim::Report simulate(const Program& program) {
  return sim::run(program.options, [&](Communicator& comm) { generated::perform(program, comm); });
}

bool points_at(const Finding& finding, generated::Culprit culprit) {
  const auto is_at_line = [&](const Finding::Call& call) { return call.line == culprit.line; };
  // A rank that throws is shown at its last call, which is before the step.
  return std::ranges::count(finding.ranks, culprit.rank) == 1 &&
         (finding.kind == FindingKind::rank_failed ||
          std::ranges::any_of(finding.calls, is_at_line));
}

}  // namespace

TEST_CASE("a generated correct program gives no finding, and the reference's values") {
  std::set<std::pair<sim::Model, rw_op_kind>> covered;
  for (std::uint64_t seed = 0; seed < seeds(); ++seed) {
    const Program program = generated::correct_program(seed);
    const sim::Report report = simulate(program);
    INFO("seed ", seed, report);
    CHECK((report == sim::Verdict::clean && report.findings.empty()));
    for (const generated::Step& step : program.steps) {
      for (const generated::Call& call : step.calls) covered.emplace(report.model, call.kind);
    }
  }
  constexpr std::size_t operations = RW_OP_ALL_TO_ALL_V;
  constexpr std::size_t helpers = 5;
  CHECK(covered.size() == 3 * (operations + helpers));
}

TEST_CASE("a fault planted in a generated program is the first finding, with its rank and line") {
  std::map<std::string_view, int> planted;
  for (std::uint64_t seed = 0; seed < seeds(); ++seed) {
    const Program correct = generated::correct_program(seed);
    generated::Random random(seed);
    for (const std::string_view name : detail::finding_kind_names) {
      const FindingKind kind = *parse_finding_kind(name);
      if (kind == FindingKind::nondeterminism) continue;  // no single run shows it
      Program program = correct;
      const auto culprit = generated::plant(kind, program, random);
      if (!culprit) continue;
      ++planted[name];
      const sim::Report report = simulate(program);
      INFO("seed ", seed, ": ", name, " on rank ", culprit->rank, " at line ", culprit->line,
           report);
      CHECK((report == kind && points_at(report.findings.front(), *culprit)));
      if (seed % 10 == 0) CHECK(simulate(program).json() == report.json());
    }
  }
  for (const std::string_view name : detail::finding_kind_names) {
    INFO(name);
    CHECK((planted[name] >= 30 || name == "nondeterminism"));
  }
}

TEST_CASE("a wrong value in a generated program's output would be noticed") {
  Program program;
  program.options.ranks = 1;
  program.groups = {{0}};
  program.endings.resize(1);
  program.steps = {{{{.kind = RW_OP_ALL_REDUCE, .input = {1}, .output = {2}}}, {{}}}};
  CHECK(simulate(program) == FindingKind::rank_failed);
  program.steps[0].calls[0].output = {1};
  CHECK(simulate(program) == sim::Verdict::clean);
}

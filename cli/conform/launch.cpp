#include "launch.hpp"

#include <fmt/core.h>

#include <cstdlib>

#include "launch/run.hpp"
#include "process/host.hpp"
#include "rankwise/open.hpp"
#include "standin/hub/run.hpp"
#include "support/failure.hpp"
#include "support/settings.hpp"
#include "support/text.hpp"

namespace rw::conform {
namespace {

bool is_simulator(const std::string& backend) { return lower_case(backend) == "sim"; }

int simulate(int ranks, const std::vector<std::string>& command) {
  // Some cases check that a bad call is refused. In any other, a refusal fails the case.
  const rankwise::sim::Report report =
      sim::run_program({.options = {.ranks = ranks, .allow = {"invalid-argument"}},
                        .command = command,
                        .timeout = {}})
          .report;
  if (report == rankwise::sim::Verdict::clean && report.findings.empty()) return 0;
  fmt::print("{}", report.text());
  return 1;
}

int run_on(const Subject& subject, int ranks, const std::vector<std::string>& command) {
  JobSpec job;
  job.processes = ranks;
  job.backend = subject.backend;
  job.command = command;
  // No case takes long, so a plugin that hangs need not be given the usual time.
  if (or_empty(std::getenv(settings::timeout.name)).empty()) {
    job.environment.emplace_back(settings::timeout.name, "60s");
  }
  return subject.standin ? standin::run_job(job) : run_job(job);
}

}  // namespace

void check_can_start(const Subject& subject) {
  if (subject.backend.empty()) fail(RW_ERROR_SETUP, "name a backend; `rankwise info` lists them");
  // With the stand-ins, a trial in this process would load the real libraries.
  if (is_simulator(subject.backend) || subject.standin) return;
  const auto alone = rankwise::open({.backend = subject.backend, .process_count = 1});
}

int launch(const Subject& subject, int ranks, const std::vector<std::string>& command) {
  if (is_simulator(subject.backend)) return simulate(ranks, command);
  return run_on(subject, ranks, command);
}

}  // namespace rw::conform

#include "campaign/campaign.hpp"

#include <csignal>

#include "campaign/printout.hpp"
#include "campaign/runner.hpp"
#include "launch/layout.hpp"
#include "picture/sources.hpp"
#include "support/text.hpp"

namespace rw::sim {
namespace {

using rankwise::sim::Options;

std::string describe(const Progress& progress, const Options& options) {
  if (progress.stage == Progress::Stage::searching) {
    return fmt::format("{} of {} tried", progress.runs, counted(options.explore, "schedule"));
  }
  if (progress.stage == Progress::Stage::done) return {};
  return fmt::format("a schedule fails; {} tried to shrink it", counted(progress.runs, "run"));
}

// Its output and input are the program's own, as in a plain run.
Outcome run_in_the_open(const ProgramRun& program) {
  if (!wants_search(program.options)) return run_program(program);
  return search(program.options,
                {[&](const Schedule& schedule, int) { return run_program(program, {&schedule}); },
                 1, [](const Progress&) {}});
}

Outcome run_many(const ProgramRun& program) {
  const Options& options = program.options;
  const bool searches = wants_search(options);
  Runner runner(program);
  runner.status().set(options.explore > 0 ? describe({}, options) : "comparing runs");
  if (!searches) return runner.run(options, nullptr);
  Outcome outcome = search(
      options, {[&](const Schedule& schedule, int) { return runner.run(options, &schedule); },
                runner.workers(),
                [&](const Progress& progress) {
                  if (options.explore > 0) runner.status().set(describe(progress, options));
                }});
  runner.add_disturbance(outcome.report);
  return outcome;
}

Swept run_sweep(const ProgramRun& program) {
  Runner runner(program);
  const auto run = [&](const Options& options, int threads) {
    if (!wants_search(options)) return runner.run(options, nullptr);
    return search(options,
                  {[&](const Schedule& schedule, int) { return runner.run(options, &schedule); },
                   threads, [](const Progress&) {}});
  };
  const auto show = [&](std::uint64_t tried, std::uint64_t most) {
    runner.status().set(fmt::format("{} of up to {} tried", tried, counted(most, "fault")));
  };
  runner.status().set("counting the ranks' operations");
  Swept swept = run_with_faults(program.options, {run, runner.workers(), show});
  runner.add_disturbance(swept.outcome.report);
  return swept;
}

Swept run_as_asked(const ProgramRun& program) {
  const Options& options = program.options;
  if (wants_sweep(options, options.ranks > 0 ? options.ranks : most_ranks))
    return run_sweep(program);
  const bool is_one_run = options.explore == 0 && !options.run_twice;
  return run_with_faults(options, {[&](const Options&, int) {
                           return is_one_run ? run_in_the_open(program) : run_many(program);
                         }});
}

}  // namespace

Swept run_campaign(const ProgramRun& program) {
  const auto show = [](const Printout& printout) {
    std::signal(SIGPIPE, SIG_IGN);  // the report counts even if the output's reader has gone
    printout.show();
  };
  try {
    Swept swept = run_as_asked(program);
    Outcome& outcome = swept.outcome;
    if (outcome.printout) show(*outcome.printout);
    picture::quote_sources(outcome.report);
    return swept;
  } catch (const FailedRun& failed) {
    show(*failed.printout);
    throw;
  }
}

}  // namespace rw::sim

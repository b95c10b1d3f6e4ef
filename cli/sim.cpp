#include <array>

#include "arguments.hpp"
#include "campaign/campaign.hpp"
#include "commands.hpp"
#include "engine/model_names.hpp"
#include "process/job.hpp"
#include "reporting.hpp"
#include "standin/hub/program.hpp"
#include "standin/hub/simulate.hpp"
#include "support/failure.hpp"
#include "support/text.hpp"

namespace rw::cli {
namespace {

using rankwise::sim::Model;
using rankwise::sim::Report;
using rankwise::sim::Strategy;

Model parse_model(const std::string& text) {
  if (const auto model = sim::model_named(lower_case(text))) return *model;
  refuse("--model", text, "nccl, gloo or ucx");
}

Strategy parse_strategy(const std::string& text) {
  for (const Strategy strategy : {Strategy::random, Strategy::pct, Strategy::exhaustive}) {
    if (lower_case(text) == to_string(strategy)) return strategy;
  }
  refuse("--strategy", text, "random, pct or exhaustive");
}

void plan_repetitions(rankwise::sim::Options& options, const SimArguments& arguments) {
  options.faults = arguments.faults;
  options.run_twice = arguments.run_twice;
  if (arguments.explore) options.explore = parse_number("--explore", *arguments.explore, 1);
  if (arguments.strategy) {
    options.strategy = parse_strategy(*arguments.strategy);
    if (!arguments.explore && !arguments.schedule)
      refuse("--strategy", *arguments.strategy, "--explore K with it");
  }
  if (arguments.schedule) {
    options.schedule = *arguments.schedule;
    if (options.schedule.empty()) refuse("--schedule", "", "the text of a report's replay command");
  }
  const auto at_once = arguments.parallel ? parse_integer(*arguments.parallel) : 0;
  if (arguments.parallel && (!at_once || *at_once < 1 || *at_once > sim::most_workers)) {
    refuse("--parallel", *arguments.parallel,
           fmt::format("a number from 1 to {}", sim::most_workers));
  }
  options.threads = static_cast<int>(at_once.value_or(0));
}

sim::ProgramRun plan_run(const JobArguments& job, const SimArguments& arguments) {
  sim::ProgramRun run;
  rankwise::sim::Options& options = run.options;
  options.ranks = parse_ranks(job, sim::most_processes);
  options.devices = parse_counts("--devices", job.devices);
  options.keep_going = arguments.keep_going;
  options.allow = arguments.allow;
  options.timeline = true;
  if (arguments.model) options.model = parse_model(*arguments.model);
  if (arguments.seed) options.seed = parse_number("--seed", *arguments.seed, 0);
  if (arguments.stop_after) {
    options.stop_after = parse_number("--stop-after", *arguments.stop_after, 1);
  }
  if (arguments.timeout) {
    run.timeout = parse_duration(*arguments.timeout);
    if (!run.timeout) {
      refuse("--timeout", *arguments.timeout, "a positive time such as 30s, 500ms or 10m");
    }
  }
  plan_repetitions(options, arguments);
  run.command = command_for(job);
  run.is_python = is_python(job);
  return run;
}

std::string replay_command(const JobArguments& job, const SimArguments& arguments,
                           const Report& report, const std::vector<std::string>& faults) {
  std::string command = "rankwise sim";
  const auto add = [&](std::string_view option, const Typed& value) {
    if (value) command += fmt::format(" {} {}", option, shell_quoted(*value));
  };
  add("-n", job.ranks);
  if (arguments.model) add("--model", lower_case(*arguments.model));
  add("--devices", job.devices);
  add("--seed", arguments.seed.value_or("0"));
  if (!report.schedule.empty()) {
    add("--schedule", report.schedule);
  } else {
    add("--explore", arguments.explore);
    if (arguments.strategy) add("--strategy", lower_case(*arguments.strategy));
    add("--parallel", arguments.parallel);
  }
  for (const std::string& fault : faults) add("--fault", fault);
  if (arguments.run_twice) command += " --run-twice";
  if (arguments.keep_going) command += " --keep-going";
  add("--timeout", arguments.timeout);
  for (const std::string& waiver : arguments.allow) add("--allow", waiver);
  add("--stop-after", arguments.stop_after);
  if (arguments.standin) command += " --standin";
  add("--python", job.python);
  if (job.program[0].starts_with('-') && !job.program[0].starts_with("-m")) command += " --";
  for (const std::string& word : job.program) command += " " + shell_quoted(word);
  return command;
}

void refuse_what_the_standin_lacks(const SimArguments& arguments) {
  const std::array<std::pair<const char*, bool>, 4> options{
      {{"--explore", arguments.explore.has_value()},
       {"--schedule", arguments.schedule.has_value()},
       {"--fault", !arguments.faults.empty()},
       {"--run-twice", arguments.run_twice}}};
  for (const auto& [option, is_given] : options) {
    if (!is_given) continue;
    fail(
        RW_ERROR_INVALID_ARGUMENT,
        "{} does not work on a program that calls NCCL itself, which the stand-in runs once and in "
        "one order; leave it out, or make the calls through Rankwise or PyTorch",
        option);
  }
}

}  // namespace

int simulate(const JobArguments& job, const SimArguments& arguments) {
  const sim::ProgramRun run = plan_run(job, arguments);
  check_report_files(arguments.files, job.program[0]);
  const bool uses_standin = arguments.standin || standin::calls_nccl(run.command);
  if (uses_standin) refuse_what_the_standin_lacks(arguments);
  sim::Swept swept =
      uses_standin ? sim::Swept{{standin::simulate(run), {}}, {}} : sim::run_campaign(run);
  Report& report = swept.outcome.report;
  if (!uses_standin && standin::calls_cuda(run.command)) {
    report.notes.emplace_back(
        "the program's own CUDA calls are not simulated, so its streams' waits and copies went "
        "unseen; `rankwise run --standin --backend nccl` covers them");
  }
  report.replay = replay_command(job, arguments, report, swept.faults);
  return publish(report, arguments.files);
}

}  // namespace rw::cli

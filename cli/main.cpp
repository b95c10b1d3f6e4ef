// The command line's grammar. CLI11 is slow to compile, so only this file sees it.
#include <fcntl.h>
#include <unistd.h>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>
#include <cstdio>

#include "arguments.hpp"
#include "bench/bench.hpp"
#include "commands.hpp"
#include "conform/conform.hpp"
#include "launch/layout.hpp"
#include "rankwise/rankwise.h"
#include "support/failure.hpp"
#include "support/settings.hpp"
#include "support/text.hpp"

namespace rw::cli {
namespace {

using Words = std::vector<std::string>;

void add_option(CLI::App& command, const char* names, const char* placeholder, Typed& value,
                const char* help) {
  command
      .add_option_function<std::string>(
          names, [&value](const std::string& text) { value = text; }, help)
      ->type_name(placeholder);
}

CLI::App& add_job_command(CLI::App& app, const char* name, const char* help, JobArguments& job) {
  CLI::App& command = *app.add_subcommand(name, help);
  add_option(command, "-n", "N", job.ranks, "Start N processes, one for each device");
  add_option(command, "--devices", "4,1,1", job.devices,
             "The nodes, by their device counts; by default one, with N devices or else 4. Without "
             "-n, each node gets one process");
  add_option(command, "--python", "P", job.python,
             "The interpreter for a .py file or a module; by default python3");
  // Declared for the help only: `take_program` removes it before CLI11 could read its options.
  command
      .add_option("PROGRAM", job.program,
                  "An executable, a .py file or -m MODULE. All that follows is its arguments")
      ->type_name("");
  return command;
}

void add_report_options(CLI::App& command, ReportFiles& files) {
  add_option(command, "--report", "F.json", files.json, "Also write the report as JSON");
  add_option(command, "--html", "F.html", files.html, "Also draw it as one self-contained page");
  add_option(command, "--trace", "F.json", files.trace, "Also write a trace for Perfetto");
}

void add_waivers(CLI::App& command, Words& allow) {
  command.add_option("--allow", allow, "Waive a finding; may be repeated")
      ->type_name("KIND[@FILE:LINE]")
      ->allow_extra_args(false);
}

void add_sim_options(CLI::App& command, SimArguments& sim) {
  add_option(command, "--model", "M", sim.model,
             "Whose rules to follow: nccl (the default), gloo or ucx");
  add_option(command, "--seed", "S", sim.seed,
             "Decides what test and wait_any answer, and Python's random state; 0 by default");
  add_option(command, "--explore", "K", sim.explore,
             "Try up to K schedules that a real backend may take, and stop at a failure");
  add_option(command, "--strategy", "S", sim.strategy,
             "How --explore picks them: random (the default), pct or exhaustive");
  add_option(command, "--schedule", "TEXT", sim.schedule,
             "Run the schedule that a report's replay command names");
  command
      .add_option("--fault", sim.faults,
                  "Inject a fault: crash:RANK@N, stall:RANK@N, delay:RANK@N,for=TIME or "
                  "cut:RANK@N,to=PEER; * tries each; may be repeated")
      ->type_name("SPEC")
      ->allow_extra_args(false);
  add_option(command, "--parallel", "N", sim.parallel,
             "How many runs of a search or sweep go on at once; by default one a core");
  command.add_flag("--run-twice", sim.run_twice,
                   "Run again, also with other contents in fresh memory, and report what differs");
  command.add_flag("--keep-going", sim.keep_going,
                   "After an error, do what the modelled backend would");
  add_option(command, "--timeout", "T", sim.timeout,
             "End a run as inconclusive after this time, such as 30s or 10m");
  add_waivers(command, sim.allow);
  add_option(command, "--stop-after", "N", sim.stop_after,
             "End as clean once N operations a rank have had no finding");
  command.add_flag("--standin", sim.standin,
                   "Put the stand-in NCCL and CUDA libraries in place; the default for a program "
                   "that is linked with NCCL");
  add_report_options(command, sim.files);
  command.footer("Exit status: 0 clean, 1 a bug, 2 wrong usage or set-up, 3 inconclusive.");
}

void add_replay_options(CLI::App& command, ReplayArguments& replay) {
  command
      .add_option("DIR", replay.folder,
                  "A folder with the records of RANKWISE_RECORD_DIR, or with the dumps of "
                  "PyTorch's flight recorder")
      ->type_name("")
      ->required();
  add_option(command, "--job", "ID", replay.job,
             "Which job's records to read; by default those of the latest");
  command.add_flag("--keep-going", replay.keep_going, "Go on after the first error");
  add_waivers(command, replay.allow);
  add_report_options(command, replay.files);
  command.footer("Exit status: 0 clean, 1 a bug, 2 wrong usage or set-up, 3 inconclusive.");
}

void add_bench_options(CLI::App& command, bench::Request& request) {
  const auto add = [&](const char* name, const char* placeholder, std::string& value,
                       const char* help) {
    command.add_option(name, value, help)->type_name(placeholder)->capture_default_str();
  };
  command
      .add_option("OP", request.operation,
                  "A collective, such as all_reduce or gather_v, or send_recv for a ring")
      ->type_name("")
      ->required();
  add("--sizes", "LIST", request.sizes, "The bytes of a rank's longer buffer");
  add("--type", "T", request.type, "The type of the elements");
  add("--reduce", "R", request.reduction, "The reduction");
  add("--time", "T", request.time, "How long to measure each size");
  command.footer("Exit status: 0, 1 for a wrong result or a failed rank, 2 wrong usage or set-up.");
}

// Removes PROGRAM and what follows from `words`, which start with the subcommand's name.
Words take_program(Words& words, const CLI::App& command) {
  std::size_t start = 1;
  while (start < words.size()) {
    const std::string& word = words[start];
    if (!word.starts_with('-') || word.starts_with("-m") || word == "--") break;
    const CLI::Option* option = command.get_option_no_throw(word);
    start += option != nullptr && option->get_items_expected_max() > 0 ? 2 : 1;
  }
  if (start >= words.size()) return {};
  Words program(words.begin() + static_cast<std::ptrdiff_t>(start), words.end());
  words.resize(start);
  if (program[0] == "--") program.erase(program.begin());
  return program;
}

int dispatch(Words words) {
  // Started by `bench` and `conform`, and not for users.
  if (!words.empty() && words[0] == "bench-rank") {
    return bench::run_rank({words.begin() + 1, words.end()});
  }
  if (!words.empty() && words[0] == "conform-rank") {
    return conform::run_rank({words.begin() + 1, words.end()});
  }

  CLI::App app("Runs and simulates programs that use collective communication.", "rankwise");
  app.set_version_flag("--version", std::string("rankwise ") + rw_version());
  app.require_subcommand(0, 1);

  JobArguments job;
  SimArguments sim;
  RunArguments real;
  CLI::App& sim_command = add_job_command(
      app, "sim", "Run a program on the simulator, and explain its hang or bad buffer", job);
  add_sim_options(sim_command, sim);
  CLI::App& run_command = add_job_command(
      app, "run", "Start a program's ranks on this machine, on a real backend", job);
  add_option(run_command, "--max-failures", "N", real.max_failures,
             "Let the others carry on while no more than N processes have failed");
  run_command.footer(
      "Exit status: 0, 1 if a process failed, 2 wrong usage or set-up, 128+N after signal N.");

  ReplayArguments replay;
  CLI::App& replay_command =
      *app.add_subcommand("replay", "Explain a real job's hang or mismatch from its records");
  add_replay_options(replay_command, replay);

  const CLI::App& info_command = *app.add_subcommand("info", "List the plugins and the settings");

  Typed rank_counts;
  CLI::App& conform_command =
      *app.add_subcommand("conform", "Run the conformance suite on a plugin");
  add_option(conform_command, "BACKEND", "", real.backend, "A plugin's name or path");
  conform_command.get_option("BACKEND")->required();
  add_option(conform_command, "-n", "1,2,3,5", rank_counts, "The numbers of ranks to run it at");

  bench::Request timed;
  bool as_json = false;
  CLI::App& bench_command =
      *app.add_subcommand("bench", "Time an operation on this machine, and check its results");
  add_option(bench_command, "-n", "N", job.ranks, "The number of ranks; by default 2");
  add_bench_options(bench_command, timed);
  bench_command.add_flag("--json", as_json, "Print the rows as JSON");

  for (CLI::App* command : {&run_command, &bench_command}) {
    add_option(
        *command, "--backend", "B", real.backend,
        "A plugin's name or path; by default nccl with --standin, else RANKWISE_BACKEND or gloo");
  }
  for (CLI::App* command : {&run_command, &conform_command, &bench_command}) {
    command->add_flag("--standin", real.standin,
                      "Put the stand-in NCCL and CUDA libraries under the plugin, to need no GPU");
  }

  const CLI::App* named = nullptr;
  if (!words.empty() && !words[0].starts_with('-')) {
    const auto commands =
        app.get_subcommands([&](CLI::App* each) { return each->check_name(words[0]); });
    if (commands.empty())
      refuse("the command", words[0], "sim, run, replay, info, conform or bench");
    named = commands.front();
  }
  Words program;
  if (named == &sim_command || named == &run_command) program = take_program(words, *named);
  try {
    std::reverse(words.begin(), words.end());  // as CLI11 wants them
    app.parse(words);
  } catch (const CLI::Success& help_or_version) {
    return app.exit(help_or_version);
  } catch (const CLI::ArgumentMismatch& error) {
    fail(RW_ERROR_INVALID_ARGUMENT, "{} has no value or several; give it one",
         printable(split(error.what(), ':').front()));
  } catch (const CLI::ParseError& error) {
    fail(RW_ERROR_INVALID_ARGUMENT, "{}; see `rankwise {}--help`", printable(error.what()),
         named == nullptr ? "" : named->get_name() + " ");
  }
  job.program = std::move(program);

  if (sim_command.parsed()) return simulate(job, sim);
  if (run_command.parsed()) return run(job, real);
  if (replay_command.parsed()) return diagnose(replay);
  if (info_command.parsed()) return print_info();
  if (conform_command.parsed())
    return conform::run({*real.backend, real.standin}, parse_counts("-n", rank_counts));
  if (bench_command.parsed()) {
    return bench::run({real.chosen_backend(), real.standin},
                      job.ranks ? parse_ranks(job, most_ranks) : 2, timed, as_json);
  }
  std::fputs(app.help().c_str(), stderr);
  return wrong_usage;
}

// Were one closed, as by `>&-`, the next socket would take its number and get the job's output.
void fill_standard_descriptors() {
  for (const int number : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(number, F_GETFD) < 0) open("/dev/null", O_RDWR);
  }
}

}  // namespace
}  // namespace rw::cli

int main(int argc, char** argv) {
  rw::cli::fill_standard_descriptors();
  try {
    return rw::cli::dispatch({argv + 1, argv + argc});
  } catch (...) {
    std::fprintf(stderr, "rankwise: %s\n", rw::current_failure().what());
    return rw::cli::wrong_usage;
  }
}

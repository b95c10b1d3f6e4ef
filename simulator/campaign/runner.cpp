#include "campaign/runner.hpp"

#include <algorithm>

#include "campaign/printout.hpp"
#include "launch/layout.hpp"
#include "platform/scheduling.hpp"
#include "repeat/run_twice.hpp"
#include "support/failure.hpp"

namespace rw::sim {
namespace {

using rankwise::sim::Options;
using rankwise::sim::Report;
using rankwise::sim::Verdict;

// Ranks mostly wait for each other, so a core has room for a few.
int count_workers(const Options& options) {
  constexpr int ranks_a_core = 8;
  if (options.threads > 0) return options.threads;
  const int cores = usable_cores();
  const auto processes = static_cast<int>(plan_layout(options.ranks, options.devices).size());
  return std::clamp(cores * ranks_a_core / processes, 1, cores);
}

// In words; empty if the run had none.
std::string trouble_of(const Report& report) {
  if (report.verdict == Verdict::bug) {
    const rankwise::Finding& first = report.findings.front();
    return fmt::format("{} ({})", to_string(first.kind), first.message);
  }
  if (report.verdict == Verdict::inconclusive) {
    return fmt::format("no verdict ({})", report.notes.empty() ? "" : report.notes.front());
  }
  return report.repeatable ? "" : "a wait that the clock cut short";
}

// The ranks are out of the terminal's reach, so Ctrl-Z is done for them.
void suspend() {
  const std::vector<ProcessEntry> processes = descendants_of(getpid());
  for (const ProcessEntry& process : processes) kill(process.pid, SIGSTOP);
  raise(SIGSTOP);
  for (const ProcessEntry& process : descendants_of(getpid())) kill(process.pid, SIGCONT);
}

}  // namespace

Runner::Runner(const ProgramRun& program)
    : program_(program),
      workers_(count_workers(program.options)),
      watcher_([this](const std::stop_token& stop) { watch(stop); }),
      pythons_(program, signal_) {}

void Runner::watch(const std::stop_token& stop) {
  while (!stop.stop_requested()) {
    pollfd watched{signals_.descriptor(), POLLIN, 0};
    poll(&watched, 1, 50);
    for (const int number : signals_.take()) {
      if (number == SIGTSTP) {
        suspend();
      } else if (number != SIGUSR1 && number != SIGUSR2) {
        signal_ = number;
      }
    }
    status_.tick();
  }
}

Outcome Runner::run(const Options& options, const Schedule* schedule) {
  Outcome outcome;
  std::string trouble;
  {
    const Turns::Turn turn(turns_, takes_turns_ || !has_begun_);
    has_begun_ = true;
    try {
      outcome = attempt(options, schedule);
      trouble = trouble_of(outcome.report);
      if (trouble.empty() || !turn.had_company() || is_known(trouble)) return outcome;
    } catch (const Failure& failure) {
      if (!turn.had_company()) throw;
      trouble = failure.what();
    }
  }
  const Turns::Turn alone(turns_, true);
  const bool has_outcome = outcome.printout != nullptr;
  if (has_outcome && is_known(trouble)) return outcome;
  outcome = attempt(options, schedule);
  if (signal_ == 0) learn(trouble, trouble_of(outcome.report));
  return outcome;
}

Outcome Runner::attempt(const Options& options, const Schedule* schedule) {
  ProgramRun run = program_;
  run.options = options;
  return run_and_repeat(options, schedule, [&](const Trial& trial) {
    const auto printout = std::make_shared<Printout>();
    const Company company{
        {[&](int descriptor, std::string_view bytes) { printout->add(descriptor, bytes); },
         static_cast<std::size_t>(workers_)},
        pythons_.servers(),
        signal_,
        patience()};
    try {
      const auto start = std::chrono::steady_clock::now();
      Outcome outcome = run_program(run, trial, &company);
      note_duration(std::chrono::steady_clock::now() - start);
      outcome.printout = printout;
      return outcome;
    } catch (const Failure& failure) {
      throw FailedRun(failure, printout);
    }
  });
}

std::optional<std::chrono::seconds> Runner::patience() {
  const std::lock_guard lock(mutex_);
  return patience_;
}

// A schedule or a fault may keep a program from ending, and its output is not shown meanwhile.
void Runner::note_duration(std::chrono::nanoseconds duration) {
  constexpr std::chrono::seconds least(30);
  constexpr int times_the_first = 20;
  const std::lock_guard lock(mutex_);
  if (patience_ || program_.timeout) return;
  patience_ = std::max(least, std::chrono::ceil<std::chrono::seconds>(duration * times_the_first));
}

void Runner::add_disturbance(Report& report) {
  const std::lock_guard lock(mutex_);
  if (disturbance_.empty()) return;
  report.notes.push_back("a run had this beside others, and not when it was run again alone: " +
                         disturbance_);
  report.repeatable = false;
}

// After Ctrl-C nothing is run again.
bool Runner::is_known(const std::string& trouble) {
  const std::lock_guard lock(mutex_);
  return signal_ != 0 || confirmed_.contains(trouble);
}

void Runner::learn(const std::string& in_company, const std::string& alone) {
  const std::lock_guard lock(mutex_);
  if (in_company == alone) {
    confirmed_.insert(alone);
  } else if (!takes_turns_.exchange(true)) {
    disturbance_ = in_company;
    status_.say(fmt::format(
        "runs go one at a time from here, as they may share a file or a port. One had this beside "
        "others and not alone: {}",
        in_company));
  }
}

}  // namespace rw::sim

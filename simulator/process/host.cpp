// The process host: starts the program, serves its jobs, and decides when the run is over.
#include "process/host.hpp"

#include <csignal>

#include "engine/merging.hpp"
#include "picture/sources.hpp"
#include "platform/threads.hpp"
#include "process/children.hpp"
#include "process/server.hpp"

namespace rw::sim {
namespace {

using namespace std::chrono_literals;
using rankwise::sim::Verdict;

constexpr auto between_checks = 100ms;
constexpr auto time_to_tell_position = 500ms;
// How long a job waits for ranks that no process seems about to start. A launcher that polls its
// children cannot be told from one that sleeps before it starts the next.
constexpr auto patience_if_all_wait = 1s;
constexpr auto patience_if_launchers_poll = 10s;

void append(Report& total, Report&& next) {
  const bool is_worse = next.verdict == Verdict::bug
                            ? total.verdict != Verdict::bug
                            : total.verdict == Verdict::clean && next.verdict != Verdict::clean;
  if (total.verdict == Verdict::clean || is_worse) total.timeline = next.timeline;
  if (is_worse) {
    total.verdict = next.verdict;
    total.ranks = next.ranks;
    total.waiting = std::move(next.waiting);
  } else if (total.verdict == Verdict::clean) {
    total.ranks = std::max(total.ranks, next.ranks);
  }
  if (next.operations > 0) {
    total.model = total.operations == 0 ? next.model : std::min(total.model, next.model);
  }
  total.operations = std::max(total.operations, next.operations);
  total.stopped_early = total.stopped_early || next.stopped_early;
  total.repeatable = total.repeatable && next.repeatable;
  const auto add_new = [](auto& kept, auto& more) {
    for (auto& one : more) {
      if (std::find(kept.begin(), kept.end(), one) == kept.end()) kept.push_back(std::move(one));
    }
  };
  add_used_waivers(total, next);
  add_used_waivers(next, total);
  add_new(total.findings, next.findings);
  add_new(total.notes, next.notes);
  add_new(total.choices, next.choices);
  add_new(total.faults, next.faults);
}

void put_errors_first(Report& report) {
  std::stable_partition(report.findings.begin(), report.findings.end(), [](const Finding& finding) {
    return finding.severity == rankwise::Severity::error;
  });
}

class Host {
 public:
  Host(const ProgramRun& run, const Trial& trial, const Company* company)
      : run_(run),
        company_(company),
        layout_(plan_layout(run.options.ranks, run.options.devices)),
        server_(run.options, trial, layout_),
        supervisor_(
            describe_children(run, layout_, server_.listener(), trial.filling,
                              company != nullptr ? company->fork_servers : std::span<const int>()),
            company != nullptr ? &company->backstage : nullptr) {
    report_.model = run.options.model;
    report_.seed = run.options.seed;
  }

  Outcome run() {
    while (!is_over()) exchange();
    gather_positions();
    for (Job& job : server_.jobs()) conclude(job);
    const std::string whereabouts = describe_launcher();
    let_processes_exit();
    if (!server_.refusal().empty()) throw Failure(RW_ERROR_SETUP, server_.refusal());
    judge_program(whereabouts);
    report_.notes.insert(report_.notes.end(), server_.notes().begin(), server_.notes().end());
    put_errors_first(report_);
    picture::quote_sources(report_);
    return {std::move(report_), std::move(trail_), !limit_.empty()};
  }

 private:
  void exchange() {
    // A thread that parks sends nothing, so while ranks are waiting, look again soon.
    const bool all_wait =
        std::any_of(server_.jobs().begin(), server_.jobs().end(),
                    [](const Job& job) { return job.all_have_a_blocked_thread(); });
    const Supervisor::Events events =
        supervisor_.poll(server_.descriptors(), all_wait ? 5ms : between_checks);
    server_.serve(supervisor_);
    for (const ChildExit& exit : events.exits) server_.record_exit(exit);
    for (const int signal : events.signals) {
      if (signal == SIGUSR1 || signal == SIGUSR2) {
        supervisor_.signal_all(signal);
      } else {
        limit_ = "interrupted by " + signal_name(signal);
      }
    }
    if (company_ != nullptr && company_->signal != 0) {
      limit_ = "interrupted by " + signal_name(company_->signal);
    }
    for (Job& job : server_.jobs()) job.send_replies();
  }

  bool is_over() {
    if (!limit_.empty() || !server_.refusal().empty()) return true;
    for (auto next = server_.jobs().begin(); next != server_.jobs().end();) {
      Job& job = *next++;
      if (!job.is_over()) continue;
      if (run_.options.ranks > 0 || !job.ran_to_its_end()) return true;
      conclude(job);
      server_.retire(job);
    }
    if (supervisor_.running() == 0 && server_.jobs().empty()) return true;
    const Clock::time_point now = Clock::now();
    if (now - last_check_ >= between_checks) {
      time_awake_ += std::min<Clock::duration>(now - last_check_, 1s);
      last_check_ = now;
      check_the_clock(now);
    }
    return !limit_.empty();
  }

  void check_the_clock(Clock::time_point now) {
    if (run_.timeout && now - started_ > *run_.timeout) {
      limit_ = fmt::format("the run passed its --timeout of {}", describe_duration(*run_.timeout));
    }
    if (company_ != nullptr && company_->patience && time_awake_ > *company_->patience) {
      limit_ = fmt::format(
          "the run took over {}, far longer than the first, and may never end; --timeout sets "
          "another limit",
          describe_duration(*company_->patience));
    }
    if (!run_.timeout && std::ranges::any_of(server_.jobs(), &Job::polls_for_ever)) {
      limit_ =
          fmt::format("{}; with --timeout they may go on for that long", Engine::endless_polling);
    }
    if (run_.options.ranks == 0) check_for_absent_ranks(now);
    for (const Job& job : server_.jobs()) {
      if (has_hinted_ || !job.all_have_a_blocked_thread() || job.time_since_request() < 10s)
        continue;
      has_hinted_ = true;
      supervisor_.print_error(
          "rankwise: every rank waits, but another thread of the program may "
          "still act, so this is not proved to be a hang; Ctrl-C shows where\n");
    }
  }

  void check_for_absent_ranks(Clock::time_point now) {
    std::list<Job>& jobs = server_.jobs();
    const bool all_await =
        !jobs.empty() && std::all_of(jobs.begin(), jobs.end(),
                                     [](const Job& job) { return job.awaits_newcomers(); });
    const std::optional<Clock::duration> patience =
        all_await ? patience_with_others() : std::nullopt;
    if (!patience || patience != patience_) awaiting_since_ = now;
    patience_ = patience;
    if (patience && now - awaiting_since_ > *patience) server_.give_up_on_newcomers(jobs.front());
  }

  // Nothing if a process that is no rank is at work, and so may yet become one.
  std::optional<Clock::duration> patience_with_others() const {
    std::map<int, int> parents;
    for (const ProcessEntry& process : supervisor_.descendants()) {
      if (!process.has_ended) parents.emplace(process.pid, process.parent);
    }
    std::set<int> ranks;
    std::set<int> launchers;
    for (const auto& [descriptor, peer] : server_.peers()) {
      if (peer->job == nullptr) continue;
      ranks.insert(peer->pid);
      for (auto up = parents.find(peer->pid); up != parents.end(); up = parents.find(up->second)) {
        launchers.insert(up->second);
      }
    }
    std::set<int> watchers;
    for (const auto& [descriptor, peer] : server_.peers()) watchers.insert(peer->watcher_thread);
    Clock::duration patience = patience_if_all_wait;
    for (const auto& [pid, parent] : parents) {
      const auto counts = [&](int thread) { return !watchers.contains(thread); };
      if (ranks.contains(pid) || threads_wait_for_others(pid, counts)) continue;
      if (!launchers.contains(pid)) return std::nullopt;
      patience = patience_if_launchers_poll;
    }
    return patience;
  }

  void gather_positions() {
    server_.ask_positions();
    const Clock::time_point deadline = Clock::now() + time_to_tell_position;
    while (!server_.take_positions() && Clock::now() < deadline) supervisor_.poll({}, 2ms);
  }

  void conclude(Job& job) {
    if (obstacle_.empty()) obstacle_ = job.obstacle();
    append(report_, job.finish(limit_));
    if (jobs_concluded_++ == 0) {
      trail_ = job.trail();
    } else {
      trail_.append(job.trail());
    }
  }

  [[nodiscard]] std::string describe_launcher() const {
    for (const auto& [descriptor, peer] : server_.peers()) {
      if (peer->is_launched && peer->position && peer->position->file != nullptr) {
        return "the program was at " + describe(*peer->position);
      }
    }
    return {};
  }

  // What the jobs cannot say: whether there were any, and how the program around them fared.
  void judge_program(const std::string& whereabouts) {
    const std::optional<Ending> failure = server_.program_failure();
    if (!server_.was_reached() && limit_.empty()) {
      if (failure && obstacle_.empty()) fail_before_start(*failure);
      report_.verdict = Verdict::clean;
      report_.findings.clear();
    }
    if (!obstacle_.empty() && report_.operations == 0 && report_.verdict != Verdict::bug) {
      throw Failure(RW_ERROR_SETUP, printable(obstacle_));
    }
    if (report_.ranks == 0) report_.ranks = run_.options.ranks;
    report_.repeatable = report_.repeatable && limit_.empty();
    if (report_.verdict != Verdict::clean) return;

    std::vector<std::string> reasons;
    if (!limit_.empty()) {
      reasons.push_back(limit_);
      if (!whereabouts.empty()) reasons.push_back(whereabouts);
    } else if (!server_.was_reached()) {
      reasons.emplace_back(
          "no rank reached the simulator, so nothing was checked; the program must call "
          "rankwise::open, or torch.distributed.init_process_group in a Python that reads the "
          "PYTHONPATH which it is given");
      const std::vector<Ending> strays = server_.stray_failures();
      if (!strays.empty() && !strays.front().describe().empty()) {
        reasons.push_back("a process failed: " + strays.front().describe());
      }
    } else if (failure && run_.options.ranks == 0 && report_.faults.empty()) {
      const std::string cause = cause_of(*failure);
      reasons.push_back(fmt::format("no rank is at fault, but the program {}{}{}",
                                    failure->exit.describe(), cause.empty() ? "" : ": ", cause));
    }
    if (!reasons.empty()) report_.verdict = Verdict::inconclusive;
    report_.notes.insert(report_.notes.begin(), reasons.begin(), reasons.end());
  }

  // Empty if it is not known. A launcher's own exception only passes on that of its rank.
  [[nodiscard]] std::string cause_of(const Ending& failure) const {
    std::string own = failure.describe();
    for (const Ending& stray : server_.stray_failures()) {
      if (stray.describe().empty()) continue;
      if (own.empty() || stray.mishap->intended_rank >= 0) return stray.describe();
      return fmt::format("{}; earlier, in a process that it started: {}", own, stray.describe());
    }
    return own;
  }

  [[noreturn]] void fail_before_start(const Ending& failure) const {
    std::vector<Ending> failures = server_.stray_failures();
    std::erase_if(failures, [](const Ending& stray) { return stray.mishap->intended_rank < 0; });
    failures.insert(failures.begin(), failure);
    for (const Ending& one : failures) {
      if (one.mishap && one.mishap->is_obstacle)
        throw Failure(RW_ERROR_SETUP, printable(one.describe()));
    }
    const std::string cause = printable(cause_of(failure));
    const auto names = [&](const char* variable) { return cause.find(variable) != cause.npos; };
    const bool lacks_rank = run_.options.ranks == 0 && (names("RANK") || names("WORLD_SIZE"));
    fail(RW_ERROR_SETUP, "the program {} before any rank reached the simulator{}{}",
         failure.exit.describe(), cause.empty() ? "; its output should say why" : ": " + cause,
         lacks_rank ? "; give -n N to start N ranks" : "");
  }

  // Blocked ranks flush their files and exit. Python's launchers then fail too, with errors that
  // would bury the report, but they get to remove their files. The supervisor kills what is left.
  void let_processes_exit() {
    const bool has_launcher = server_.has_python() && run_.options.ranks == 0;
    if (server_.has_python()) supervisor_.mute();
    server_.hang_up();
    wait_for(has_launcher ? 2s : 200ms, [&] { return supervisor_.running() == 0; });
    if (!server_.has_python()) return;
    // Multiprocessing's tracker outlives this, and removes the semaphores of those that do not.
    supervisor_.signal_all(SIGTERM);
    wait_for(500ms, [&] { return supervisor_.descendants().empty(); });
  }

  template <class Condition>
  void wait_for(Clock::duration limit, Condition is_done) {
    const Clock::time_point deadline = Clock::now() + limit;
    while (!is_done() && Clock::now() < deadline) supervisor_.poll({}, 5ms);
  }

  const ProgramRun& run_;
  const Company* company_;
  std::vector<ProcessSlot> layout_;
  Server server_;
  Supervisor supervisor_;
  Report report_;  // of the jobs that are over
  Trail trail_;
  std::size_t jobs_concluded_ = 0;

  Clock::time_point started_ = Clock::now();
  Clock::time_point last_check_ = started_;
  Clock::duration time_awake_{};  // without what Ctrl-Z took
  Clock::time_point awaiting_since_ = started_;
  std::optional<Clock::duration> patience_;
  bool has_hinted_ = false;
  std::string limit_;
  std::string obstacle_;
};

}  // namespace

Outcome run_program(const ProgramRun& run, const Trial& trial, const Company* company) {
  return Host(run, trial, company).run();
}

}  // namespace rw::sim

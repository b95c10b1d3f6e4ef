// When a job has gone as far as it will, and what its report says beyond the engine's.
#include "platform/threads.hpp"
#include "process/job.hpp"
#include "process/python_help.hpp"

namespace rw::sim {
namespace {

using namespace std::chrono_literals;

// How long ranks get to reach a point that makes the report repeatable. PyTorch loads much of
// itself on first use, which takes seconds.
constexpr Clock::duration grace = 2s;
constexpr Clock::duration grace_in_python = 5s;
constexpr auto grace_at_stop_after = 30s;
constexpr auto grace_for_background_threads = 1s;
constexpr auto between_checks = 100ms;

bool is_blocked(const Thread& thread) { return thread.state != Thread::State::running; }

}  // namespace

// False only if the process is proved unable to make a request until the engine replies.
bool Job::may_run(const Process& process, Threads threads) const {
  const Place& one = place(process.index);
  std::set<int> excepted;
  std::set<int> communicating;
  for (const Thread& thread : process.threads) {
    (is_blocked(thread) ? excepted : communicating).insert(connections_.at(thread.tag).thread_id);
  }
  if (excepted.empty()) return true;
  const Peer& peer = *one.peer;
  if (peer.watcher_thread != 0) excepted.insert(peer.watcher_thread);
  if (thread_count(peer.pid) == excepted.size()) return false;
  const bool all_count = threads == Threads::all || !peer.is_python;
  return !threads_are_parked(peer.pid, [&](int id) {
    return !excepted.contains(id) && (all_count || id == peer.pid || communicating.contains(id) ||
                                      peer.foreground_threads.contains(id));
  });
}

bool Job::all_have_a_blocked_thread() const {
  return engine_ &&
         std::all_of(
             engine_->processes().begin(), engine_->processes().end(), [&](const Process& process) {
               return has_ended(process.index) ||
                      std::any_of(process.threads.begin(), process.threads.end(), is_blocked);
             });
}

bool Job::none_can_move(Threads threads) const {
  return all_have_a_blocked_thread() &&
         std::all_of(engine_->processes().begin(), engine_->processes().end(),
                     [&](const Process& process) {
                       return has_ended(process.index) || !may_run(process, threads);
                     });
}

bool Job::has_hang(Threads threads) const {
  return engine_->has_hang([&](const Process& process) { return may_run(process, threads); });
}

bool Job::has_obstacle() const {
  return std::any_of(places_.begin(), places_.end(),
                     [](const Place& one) { return one.state == Place::State::obstructed; });
}

bool Job::is_stopping() const { return engine_ && (engine_->stopping() || has_obstacle()); }

bool Job::ran_to_its_end() const {
  return !is_stopping() && std::all_of(places_.begin(), places_.end(), [](const Place& one) {
    return one.state == Place::State::ended;
  });
}

std::string Job::obstacle() const {
  for (const Place& one : places_) {
    if (one.state == Place::State::obstructed) return one.ending.describe();
  }
  return {};
}

bool Job::is_over() {
  if (was_cut_short_ || !limit_.empty()) return true;
  if (!engine_) return false;
  const Clock::time_point now = Clock::now();
  if (engine_->idle_nudges() == 0) last_progress_ = now;
  if (none_can_move(Threads::foreground) && (has_obstacle() || !engine_->nudge())) {
    if (is_stopping() || engine_->reached_stop_after() || none_can_move(Threads::all)) return true;
    if (!quiet_since_) quiet_since_ = now;
    ignored_threads_ = now - *quiet_since_ > grace_for_background_threads;
    if (ignored_threads_) return true;
  } else {
    quiet_since_.reset();
  }
  if (now - last_check_ >= between_checks) {
    last_check_ = now;
    check_the_clock(now);
  }
  send_replies();
  return was_cut_short_;
}

void Job::check_the_clock(Clock::time_point now) {
  cut_long_waits(now);
  send_replies();
  // Until a rank has joined there is nothing to explain, and the others may be slow to start.
  const bool was_reached =
      std::any_of(places_.begin(), places_.end(), [](const Place& one) { return one.peer; });
  const auto is_in_trouble = [&] {
    return has_obstacle() || (was_reached && (is_stopping() || has_hang(Threads::foreground)));
  };
  if (!trouble_since_ && is_in_trouble()) trouble_since_ = now;
  if (trouble_since_ && now - *trouble_since_ > (is_python_ ? grace_in_python : grace)) {
    was_cut_short_ = is_in_trouble();
    ignored_threads_ = was_cut_short_ && !is_stopping() && !has_hang(Threads::all);
    trouble_since_.reset();
  }
  if (engine_->reached_stop_after() && now - last_request_ > grace_at_stop_after) {
    was_cut_short_ = true;
    limit_ = "some ranks reached --stop-after, and the others made no call for 30 s";
  }
}

// Ends the waits for a seeded answer that have lasted the grace, and past their own timeout.
// A rank that has waited as long for an error that is due gets that.
void Job::cut_long_waits(Clock::time_point now) {
  const Clock::duration fault_grace = is_python_ ? grace_in_python : grace;
  bool has_long_wait = false;
  for (auto& [key, connection] : connections_) {
    has_long_wait = has_long_wait ||
                    (is_blocked(*connection.thread) && now - connection.asked_at > fault_grace);
    if (Engine::holds_out(*connection.thread) &&
        now - connection.asked_at > std::max<Clock::duration>(grace, connection.timeout)) {
      engine_->cut_short(*connection.thread);
    }
  }
  if (has_long_wait) engine_->hurry_faults(all_have_a_blocked_thread());
}

// A program may poll until a deadline of its own, so the count of polls alone says too little.
bool Job::polls_for_ever() const {
  const std::uint64_t polls = engine_ ? engine_->idle_nudges() : 0;
  const Clock::duration idle = Clock::now() - last_progress_;
  return (polls >= Engine::most_idle_nudges && idle > 10s) || (polls >= 20 && idle > 60s);
}

Report Job::finish(const std::string& limit) {
  start_engine();
  const std::string stumbled = obstacle();
  const std::string& reason = !stumbled.empty() ? stumbled : !limit_.empty() ? limit_ : limit;
  Report report = engine_->finish(
      [&](const Process& process) { return may_run(process, Threads::foreground); }, reason);
  report.repeatable = report.repeatable && !was_cut_short_;
  for (Finding& finding : report.findings) explain(finding);
  if (report.verdict == rankwise::sim::Verdict::bug) {
    const std::vector<Finding> hidden = failures_hidden_by(report.findings.front());
    report.findings.insert(report.findings.begin(), hidden.begin(), hidden.end());
  }
  locate_running_ranks(report.waiting);
  if (!stumbled.empty() && report.verdict == rankwise::sim::Verdict::bug) {
    report.notes.push_back(stumbled);
  }
  if (ignored_threads_) {
    report.notes.emplace_back(
        "daemon or native threads were still active; none of them had communicated, and the hang "
        "is proved provided that none ever does");
  }
  return report;
}

void Job::explain(Finding& finding) const {
  if (is_python_) use_python_help(finding);
  std::vector<int> absent;
  std::map<std::pair<std::string, std::string>, std::vector<int>> handlers;
  for (const int rank : finding.ranks) {
    if (rank >= size()) continue;  // one of several in a process
    const Place& one = place(rank);
    if (one.never_came) absent.push_back(rank);
    if (one.peer && !has_ended(rank) && !one.peer->handling.exception.cause.empty()) {
      const LastWords& exception = one.peer->handling.exception;
      handlers[{exception.cause, describe(exception.site)}].push_back(rank);
    }
  }
  for (const auto& [exception, ranks] : handlers) {
    finding.notes.insert(finding.notes.begin(),
                         fmt::format("{} got here while handling {}, raised at {}",
                                     describe_ranks(ranks), exception.first, exception.second));
  }
  if (absent.empty() || finding.kind != FindingKind::missing_rank) return;
  finding.message = fmt::format("{} never joined the job of {}", describe_ranks(absent),
                                counted(places_.size(), "rank"));
  finding.help =
      "start as many processes as the world size says, give each its own rank, and let every one "
      "of them join";
  for (Finding::Call& call : finding.calls) {
    if (call.ranks == absent) call = {absent, "absent", {}, 0, "never started, or ended first"};
  }
}

// A rank whose `finally` block communicates never gets as far as failing.
std::vector<Finding> Job::failures_hidden_by(const Finding& finding) const {
  std::map<std::string, std::vector<Finding::Call>> rows_by_cause;
  for (const int rank : finding.ranks) {
    const Peer* peer = rank < size() && !has_ended(rank) ? place(rank).peer.get() : nullptr;
    if (peer == nullptr || !peer->handling.is_fatal) continue;
    const LastWords& exception = peer->handling.exception;
    rows_by_cause[exception.cause].push_back(row(rank, "failed", exception.site));
  }
  std::vector<Finding> failures;
  for (auto& [cause, rows] : rows_by_cause) {
    Finding& failure =
        failures.emplace_back(make_finding(FindingKind::rank_failed, {}, std::move(rows)));
    failure.message = fmt::format("{} failed: {}", describe_ranks(failure.ranks), cause);
    failure.notes.emplace_back(
        "its clean-up code communicates, so a real job would hang there and never print this");
  }
  return failures;
}

// The engine knows only a rank's last call, and Python tells which line it has got to since.
void Job::locate_running_ranks(std::vector<Finding::Call>& rows) const {
  std::vector<Finding::Call> located;
  for (const Finding::Call& folded : rows) {
    for (const int rank : folded.ranks) {
      Finding::Call& call = located.emplace_back(
          Finding::Call{{rank}, folded.op, folded.file, folded.line, folded.detail});
      if (folded.op != "running" || rank >= size()) continue;
      const Place& one = place(rank);
      const PeerPtr& peer = one.peer ? one.peer : one.expected;
      if (one.state == Place::State::obstructed) {
        call = row(rank, "stopped", one.ending.mishap->words.site);
      } else if (peer && peer->position && peer->position->file != nullptr) {
        call = row(rank, "running", *peer->position);
      }
    }
  }
  fold(located);
  rows = std::move(located);
}

}  // namespace rw::sim

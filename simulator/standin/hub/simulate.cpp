// Starts the program over the stand-ins, and decides when the run is over.
#include "standin/hub/simulate.hpp"

#include <csignal>

#include "picture/sources.hpp"
#include "platform/supervisor.hpp"
#include "standin/hub/activity.hpp"
#include "standin/hub/hub.hpp"
#include "standin/hub/program.hpp"
#include "standin/hub/verdict.hpp"
#include "support/settings.hpp"

namespace rw::standin {
namespace {

using namespace std::chrono_literals;

constexpr auto between_checks = 100ms;
constexpr auto grace = 2s;  // for ranks to reach a point that makes the report repeatable
constexpr auto grace_at_stop_after = 30s;
constexpr auto time_until_hint = 10s;

std::vector<ChildSpec> describe_children(const sim::ProgramRun& run, const Hub& hub) {
  const std::vector<ProcessSlot> layout = plan_layout(run.options.ranks, run.options.devices);
  // Those of a launcher around `rankwise sim` itself, and of the real GPUs here.
  for (const char* name : {"RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE", "GROUP_RANK",
                           "CUDA_VISIBLE_DEVICES"}) {
    unsetenv(name);
  }
  const bool are_numbered = run.options.ranks > 0 || layout.size() > 1;
  std::vector<ChildSpec> children;
  for (int index = 0; index < std::ssize(layout); ++index) {
    ChildSpec& child = children.emplace_back(ChildSpec{run.command, hub.variables(), {}});
    const Environment own =
        are_numbered
            ? launcher_variables(layout, index)
            : Environment{{settings::devices.name, std::to_string(layout.front().node_devices)}};
    child.environment.insert(child.environment.end(), own.begin(), own.end());
    if (are_numbered) child.label = fmt::format("[{}] ", index);
  }
  return children;
}

class Simulation {
 public:
  explicit Simulation(const sim::ProgramRun& run)
      : run_(run),
        hub_(run.options, true),
        machine_(hub_.machine()),
        children_(describe_children(run, hub_)),
        supervisor_(children_) {}

  sim::Report run() {
    while (!is_over(exchange())) {
    }
    sim::Report report = judge(machine_, ending_);
    // Blocked ranks flush their files and exit, and what their launcher says of that would bury the
    // report. The supervisor kills what is left.
    supervisor_.mute();
    hub_.hang_up();
    for (const auto deadline = Clock::now() + 200ms;
         supervisor_.running() > 0 && Clock::now() < deadline;) {
      supervisor_.poll({}, 5ms);
    }
    picture::quote_sources(report);
    return report;
  }

 private:
  [[nodiscard]] bool has_blocked_caller() const {
    return std::ranges::any_of(machine_.callers, &Caller::is_in_call);
  }

  // False if nothing happened.
  bool exchange() {
    // A thread that parks sends nothing, so while any is blocked, look again soon.
    const Supervisor::Events events =
        supervisor_.poll(hub_.descriptors(), has_blocked_caller() ? 5ms : between_checks);
    const bool has_news = hub_.serve();
    for (const Hub::Departure& departure : hub_.take_departures()) take(departure);
    for (const ChildExit& exit : events.exits) take(exit);
    for (const int signal : events.signals) {
      if (signal == SIGUSR1 || signal == SIGUSR2) {
        supervisor_.signal_all(signal);
      } else {
        ending_.limit = "interrupted by " + signal_name(signal);
      }
    }
    hub_.send_answers();
    if (has_news) last_news_ = Clock::now();
    return has_news || !events.exits.empty();
  }

  void end(Process& process, const ChildExit& exit) {
    // What follows from an error or an obstacle, such as a launcher's kills, is no finding.
    const bool is_at_fault = exit.failed() && process.has_tried_nccl && !is_stopping();
    machine_.end_process(process,
                         is_at_fault ? "the process " + describe_exit(exit, &process) : "");
  }

  // Both tell of a launched process, in either order, and only the supervisor is sure of a signal.
  void take(const Hub::Departure& departure) {
    Process& process = *departure.process;
    for (int child = 0; child < std::ssize(children_); ++child) {
      if (supervisor_.pid(child) != process.pid) continue;
      if (exits_.contains(child)) return end(process, exits_.at(child));
      departed_.emplace(child, &process);
      return;
    }
    end(process, ChildExit::from_wait_status(0, departure.wait_status.value_or(0)));
  }

  void take(const ChildExit& exit) {
    exits_.emplace(exit.child, exit);
    const auto [first, last] = departed_.equal_range(exit.child);
    for (auto next = first; next != last; ++next) end(*next->second, exit);
    if (exit.failed() && (!ending_.failure || exit.child < ending_.failure->child)) {
      ending_.failure = exit;
    }
  }

  [[nodiscard]] bool is_stopping() const {
    return machine_.engine.stopping() || !machine_.obstacles.empty();
  }

  bool is_over(bool has_news) {
    const Clock::time_point now = Clock::now();
    if (run_.timeout && now - started_ > *run_.timeout) {
      ending_.limit =
          fmt::format("the run passed its --timeout of {}", describe_duration(*run_.timeout));
    }
    if (!ending_.limit.empty()) return true;
    if (supervisor_.running() == 0 &&
        std::ranges::all_of(machine_.processes, &Process::has_ended)) {
      return true;
    }
    if (has_news) still_since_.reset();
    if (!has_news && has_blocked_caller() && has_come_to_rest(now)) return true;
    if (now - last_check_ < between_checks) return false;
    last_check_ = now;
    return has_run_out_of_grace(now);
  }

  bool has_come_to_rest(Clock::time_point now) {
    const auto patience = patience_with(machine_, supervisor_.descendants());
    // A call that came meanwhile looks like a thread that waits for input.
    if (!patience || hub_.has_mail()) {
      still_since_.reset();
      return false;
    }
    // Once there is a communicator, its launcher has started all that it will.
    const bool all_have_come = *patience <= 1s || !machine_.ranks.empty();
    if (is_stopping() || machine_.engine.reached_stop_after()) return all_have_come;
    if (hub_.cut_queries(now)) return has_only_polled(now);
    if (has_hang(machine_)) return all_have_come;
    if (!still_since_) still_since_ = now;
    ending_.none_will_come = now - *still_since_ >= *patience && has_gathering(machine_);
    return ending_.none_will_come;
  }

  // A program that polls may have a deadline of its own, so this proves no hang.
  bool has_only_polled(Clock::time_point now) {
    if (std::exchange(progress_, machine_.progress()) != machine_.progress()) polling_since_ = now;
    if (now - polling_since_ > time_until_hint) hint("every rank only polls");
    return false;
  }

  bool has_run_out_of_grace(Clock::time_point now) {
    if (hub_.cut_queries(now - grace)) ending_.was_cut_short = true;
    if (machine_.engine.reached_stop_after() && now - last_news_ > grace_at_stop_after) {
      ending_.limit = "some ranks reached --stop-after, and the others made no call for 30 s";
      return true;
    }
    if (now - last_news_ > time_until_hint && every_user_waits(machine_)) hint("every rank waits");
    if (!is_stopping() && !has_hang(machine_)) {
      trouble_since_.reset();
      return false;
    }
    if (!trouble_since_) trouble_since_ = now;
    if (now - *trouble_since_ < grace) return false;
    return ending_.was_cut_short = true;
  }

  void hint(std::string_view state) {
    if (std::exchange(has_hinted_, true)) return;
    supervisor_.print_error(
        fmt::format("rankwise: {}, but the program may still act, so this is not proved to be a "
                    "hang; Ctrl-C shows where\n",
                    state));
  }

  const sim::ProgramRun& run_;
  Hub hub_;
  Machine& machine_;
  std::vector<ChildSpec> children_;
  Supervisor supervisor_;
  std::map<int, ChildExit> exits_;         // by child
  std::multimap<int, Process*> departed_;  // by child, which may have run several programs
  Ending ending_;

  Clock::time_point started_ = Clock::now();
  Clock::time_point last_check_ = started_;
  Clock::time_point last_news_ = started_;
  Clock::time_point polling_since_ = started_;
  std::optional<Clock::time_point> still_since_;
  std::optional<Clock::time_point> trouble_since_;
  std::uint64_t progress_ = 0;
  bool has_hinted_ = false;
};

}  // namespace

sim::Report simulate(const sim::ProgramRun& run) {
  if (run.options.model != sim::Model::nccl) {
    fail(RW_ERROR_INVALID_ARGUMENT, "the program calls NCCL itself, so leave out --model");
  }
  check_linkage(run.command);
  return Simulation(run).run();
}

}  // namespace rw::standin

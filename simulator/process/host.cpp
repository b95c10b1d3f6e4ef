// The process host: starts the ranks, serves them, and decides when the run is over.
#include "process/host.hpp"

#include <csignal>
#include <cstdlib>
#include <filesystem>

#include "platform/shared_library.hpp"
#include "platform/supervisor.hpp"
#include "process/server.hpp"
#include "support/settings.hpp"

namespace rw::sim {
namespace {

using namespace std::chrono_literals;
using Clock = Server::Clock;

// How long ranks get to reach a point that makes the report repeatable.
constexpr auto grace = 2s;
constexpr auto grace_at_stop_after = 30s;
constexpr auto between_checks = 100ms;

std::string in_front_of_variable(const std::string& value, const char* name) {
  const std::string_view rest = or_empty(std::getenv(name));
  return rest.empty() ? value : fmt::format("{}:{}", value, rest);
}

Environment simulator_variables(const Listener& listener) {
  Environment variables{{settings::sim_socket.name, listener.path()},
                        {settings::backend.name, "sim"}};
  const std::string tracker =
      library_folder(reinterpret_cast<const void*>(&rw_version)) + "/rankwise/librankwise_heap.so";
  const std::string link = listener.folder() + "/librankwise_heap.so";  // a path with no spaces
  std::error_code error;
  if (std::filesystem::exists(tracker, error))
    std::filesystem::create_symlink(tracker, link, error);
  if (std::filesystem::exists(link, error)) {
    variables.emplace_back("LD_PRELOAD", in_front_of_variable(link, "LD_PRELOAD"));
    // The tracker passes every call on, so AddressSanitizer need not come first.
    variables.emplace_back("ASAN_OPTIONS",
                           in_front_of_variable("verify_asan_link_order=0", "ASAN_OPTIONS"));
  }
  return variables;
}

std::vector<ChildSpec> describe_children(const ProgramRun& run,
                                         const std::vector<ProcessSlot>& layout,
                                         const Listener& listener) {
  const Environment shared = simulator_variables(listener);
  std::vector<ChildSpec> children;
  for (int index = 0; index < std::ssize(layout); ++index) {
    Environment variables = launcher_variables(layout, index);
    variables.insert(variables.end(), shared.begin(), shared.end());
    children.push_back({run.command, std::move(variables), fmt::format("[{}] ", index)});
  }
  return children;
}

class Host {
 public:
  explicit Host(const ProgramRun& run)
      : timeout_(run.timeout),
        layout_(plan_layout(run.options.ranks, run.options.devices)),
        engine_(run.options, nodes_of(layout_)),
        server_(engine_, layout_, run.options.model),
        supervisor_(describe_children(run, layout_, server_.listener())) {}

  Report run() {
    while (!is_over()) exchange();
    if (!server_.refusal().empty()) throw Failure(RW_ERROR_SETUP, server_.refusal());
    if (!server_.was_reached() && limit_.empty()) {
      if (!first_failure_.empty()) {
        fail(RW_ERROR_SETUP,
             "the program {} before any rank reached the simulator; its output should say why",
             first_failure_);
      }
      limit_ =
          "no rank reached the simulator, so nothing was checked; the program must call "
          "rankwise::open";
    }
    Report report = engine_.finish(may_run_, limit_);
    report.repeatable = report.repeatable && !was_cut_short_;
    if (server_.misses_heap()) {
      report.notes.emplace_back(
          "never-written memory from malloc and new was not tracked, as the "
          "program's allocator could not be wrapped");
    }
    let_ranks_exit();
    return report;
  }

 private:
  void exchange() {
    // A thread that parks sends nothing, so while ranks are waiting, look again soon.
    const auto patience = all_have_a_blocked_thread() ? 5ms : between_checks;
    const Supervisor::Events events = supervisor_.poll(server_.descriptors(), patience);
    if (server_.serve()) last_request_ = Clock::now();
    for (const ChildExit& exit : events.exits) {
      if (exit.failed() && first_failure_.empty()) first_failure_ = exit.describe();
      server_.disconnect(exit.child);
      engine_.end_process(exit.child, exit.failed() ? "the process " + exit.describe() : "");
    }
    for (const int signal : events.signals) {
      if (signal == SIGUSR1 || signal == SIGUSR2) {
        supervisor_.signal_all(signal);
      } else {
        cut_short("interrupted by " + signal_name(signal));
      }
    }
    server_.send_replies();
  }

  [[nodiscard]] bool all_have_a_blocked_thread() const {
    const auto is_blocked = [](const Thread& thread) {
      return thread.state != Thread::State::running;
    };
    return std::all_of(
        engine_.processes().begin(), engine_.processes().end(), [&](const Process& process) {
          return process.ended ||
                 std::any_of(process.threads.begin(), process.threads.end(), is_blocked);
        });
  }

  [[nodiscard]] bool none_can_move() const {
    return all_have_a_blocked_thread() &&
           std::all_of(
               engine_.processes().begin(), engine_.processes().end(),
               [&](const Process& process) { return process.ended || !server_.may_run(process); });
  }

  bool is_over() {
    if (was_cut_short_ || !server_.refusal().empty()) return true;
    if (none_can_move() && !engine_.nudge()) return true;
    const Clock::time_point now = Clock::now();
    if (now - last_check_ >= between_checks) {
      last_check_ = now;
      check_the_clock(now);
    }
    server_.send_replies();
    return was_cut_short_;
  }

  void check_the_clock(Clock::time_point now) {
    server_.cut_long_waits(grace);
    server_.send_replies();
    // Until a rank has joined there is nothing to explain, and the others may be slow to start.
    if (!trouble_since_ && server_.was_reached() &&
        (engine_.stopping() || engine_.has_hang(may_run_))) {
      trouble_since_ = now;
    }
    if (trouble_since_ && now - *trouble_since_ > grace) {
      was_cut_short_ = engine_.stopping() || engine_.has_hang(may_run_);
      trouble_since_.reset();
    }
    if (engine_.reached_stop_after() && now - last_request_ > grace_at_stop_after) {
      cut_short("some ranks reached --stop-after, and the others made no call for 30 s");
    }
    if (timeout_ && now - started_ > *timeout_) {
      cut_short(fmt::format("the run passed its --timeout of {}", describe_duration(*timeout_)));
    }
    if (!has_hinted_ && all_have_a_blocked_thread() && now - last_request_ > 10s) {
      has_hinted_ = true;
      supervisor_.print_error(
          "rankwise: every rank waits, but another thread of the program may "
          "still act, so this is not proved to be a hang; Ctrl-C shows where\n");
    }
  }

  void cut_short(std::string limit) {
    was_cut_short_ = true;
    limit_ = std::move(limit);
  }

  // Blocked ranks flush their files and exit. The supervisor then kills whatever is left.
  void let_ranks_exit() {
    server_.hang_up();
    const Clock::time_point deadline = Clock::now() + 200ms;
    while (supervisor_.running() > 0 && Clock::now() < deadline) supervisor_.poll({}, 20ms);
  }

  std::optional<std::chrono::nanoseconds> timeout_;
  std::vector<ProcessSlot> layout_;
  Engine engine_;
  Server server_;
  Supervisor supervisor_;
  MayRun may_run_ = [this](const Process& process) { return server_.may_run(process); };

  Clock::time_point started_ = Clock::now();
  Clock::time_point last_check_ = started_;
  Clock::time_point last_request_ = started_;
  std::optional<Clock::time_point> trouble_since_;
  bool was_cut_short_ = false;
  bool has_hinted_ = false;
  std::string limit_;
  std::string first_failure_;
};

}  // namespace

Report run_program(const ProgramRun& run) { return Host(run).run(); }

}  // namespace rw::sim

#include "launch/run.hpp"

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <optional>

#include "platform/supervisor.hpp"
#include "rendezvous/deadline.hpp"
#include "rendezvous/handshake.hpp"
#include "rendezvous/rendezvous.hpp"
#include "rendezvous/socket.hpp"
#include "rendezvous/stores.hpp"
#include "rendezvous/tcp_server.hpp"
#include "support/failure.hpp"
#include "support/settings.hpp"

namespace rw {
namespace {

using namespace std::chrono_literals;

constexpr const char* loopback = "127.0.0.1";

constexpr auto time_to_report = 1s;     // from a failure to SIGTERM
constexpr auto time_to_terminate = 3s;  // from that SIGTERM to SIGKILL
constexpr auto time_to_clean_up = 10s;  // from a signal that was passed on to SIGKILL

std::vector<ChildSpec> describe_children(const JobSpec& job, const std::vector<ProcessSlot>& layout,
                                         const Endpoint& store, const std::string& token) {
  // PyTorch's process 0 serves a store of its own on MASTER_PORT.
  const int spare_port = net::local_port(net::listen_on({loopback, 0}));
  Environment shared{{settings::store.name, "tcp://" + store.text()},
                     {settings::store_hosted.name, "1"},
                     {settings::token.name, token},
                     {settings::network_interface.name, "lo"},
                     {"MASTER_ADDR", loopback},
                     {"MASTER_PORT", std::to_string(spare_port)}};
  if (!job.backend.empty()) shared.emplace_back(settings::backend.name, job.backend);
  shared.insert(shared.end(), job.environment.begin(), job.environment.end());

  std::vector<ChildSpec> children;
  for (int index = 0; index < static_cast<int>(layout.size()); ++index) {
    Environment environment = launcher_variables(layout, index);
    environment.insert(environment.end(), shared.begin(), shared.end());
    children.push_back({job.command, std::move(environment), fmt::format("[{}] ", index)});
  }
  return children;
}

class RunningJob {
 public:
  RunningJob(const std::vector<ChildSpec>& children, Store& store, std::uint64_t max_failures)
      : supervisor_(children),
        store_(store),
        // A job in which nothing survives has failed.
        failures_left_(std::min<std::uint64_t>(max_failures, children.size() - 1)) {}

  int finish() {
    while (supervisor_.running() > 0) {
      const auto events = supervisor_.poll(
          {}, std::chrono::milliseconds(next_ ? next_->due.milliseconds_left() : -1));
      for (const int signal : events.signals) on_signal(signal);
      for (const ChildExit& exit : events.exits) on_exit(exit);
      if (next_ && next_->due.passed() && supervisor_.running() > 0) escalate();
    }
    return status_;
  }

 private:
  struct PlannedSignal {
    int signal;
    Deadline due;
  };

  void on_signal(int signal) {
    if (signal == SIGUSR1 || signal == SIGUSR2) {
      supervisor_.signal_all(signal);
    } else if (signal == SIGPIPE) {
      if (status_ != 0) return;
      status_ = 128 + SIGPIPE;
      send(SIGTERM, time_to_terminate);
    } else if (!interrupted_) {
      interrupted_ = true;
      status_ = 128 + signal;
      send(signal, time_to_clean_up);
    } else {
      next_ = {SIGKILL, Deadline(0s)};
    }
  }

  void on_exit(const ChildExit& exit) {
    if (signalled_) return;
    // A crash can be noticed after the errors that it causes in the others.
    if (exit.failed() && (status_ == 0 || exit.signal != 0)) {
      say(fmt::format("process {} {}", exit.child, exit.describe()));
    }
    if (exit.failed() && failures_left_ > 0) {
      --failures_left_;
    } else if (exit.failed() && status_ == 0) {
      status_ = 1;
      next_ = {SIGTERM, Deadline(time_to_report)};
    }
    if (!std::exchange(announced_, true)) announce_departure(store_, exit.child, exit.describe());
  }

  void escalate() {
    const int signal = next_->signal;
    const int left = supervisor_.running();
    send(signal, time_to_terminate);
    say(fmt::format("sent {} to the {} still running", signal_name(signal),
                    left == 1 ? "process" : fmt::format("{} processes", left)));
  }

  void send(int signal, std::chrono::seconds until_killed) {
    signalled_ = true;
    supervisor_.signal_all(signal);
    next_ = {SIGKILL, Deadline(until_killed)};
    if (signal == SIGKILL) next_.reset();
  }

  void say(const std::string& line) { supervisor_.print_error("rankwise: " + line + "\n"); }

  Supervisor supervisor_;
  Store& store_;
  std::uint64_t failures_left_;
  int status_ = 0;
  bool interrupted_ = false;
  bool signalled_ = false;  // exits from then on are this launcher's doing
  bool announced_ = false;
  std::optional<PlannedSignal> next_;
};

}  // namespace

int run_job(const JobSpec& job) {
  try {
    const std::vector<ProcessSlot> layout = plan_layout(job.processes, job.devices);
    const std::string given = settings::token.text();
    const StoreKey key{given.empty() ? new_token() : given};
    net::make_room_for_sockets(static_cast<int>(layout.size()));
    const TcpStoreServer server({loopback, 0}, key);
    const Endpoint endpoint{loopback, server.port()};
    const std::shared_ptr<Store> store = connect_tcp_store(endpoint, 60s, key);
    std::fflush(stdout);  // what the caller printed comes before the job's output
    return RunningJob(describe_children(job, layout, endpoint, key.token), *store, job.max_failures)
        .finish();
  } catch (const Failure& failure) {
    std::fprintf(stderr, "rankwise: %s\n", failure.what());
    return 2;
  }
}

}  // namespace rw

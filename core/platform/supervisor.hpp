#pragma once

#include <poll.h>

#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "platform/process_table.hpp"

namespace rw {

struct ChildSpec {
  std::vector<std::string> command;                              // found on PATH, as by a shell
  std::vector<std::pair<std::string, std::string>> environment;  // on top of this process's
  std::string label;  // put before each line that it prints, such as "[2] "
  // An earlier child that forks this one, as platform/fork_plan.hpp describes.
  std::optional<int> forked_by{};
  // Or the socket of a server that does, as platform/fork_server.hpp describes.
  int fork_server = -1;
  std::vector<int> inherited{};  // descriptors that it keeps, unless it is forked
};

/// For a supervisor that is one of several in this process. It leaves the signals alone, and its
/// first child reads standard input only if that is a file, which it then has to itself.
struct Backstage {
  /// Gets what would have been written to standard output or error.
  std::function<void(int descriptor, std::string_view bytes)> print;
  std::size_t supervisors = 1;  // how many like it may exist at once
};

/// Such as "SIGSEGV".
std::string signal_name(int signal);

struct ChildExit {
  int child = 0;  // its index among the specs
  int code = 0;   // its exit status, if `signal` is 0
  int signal = 0;

  [[nodiscard]] bool failed() const { return code != 0 || signal != 0; }
  /// "exited with status 3" or "was killed by SIGSEGV".
  [[nodiscard]] std::string describe() const;

  static ChildExit from_wait_status(int child, int status);
};

/// Starts child processes, relays their output line by line with a label, and leaves none of them
/// or their descendants behind, even if this process is killed. One exists at a time, unless they
/// are `Backstage`.
class Supervisor {
 public:
  struct Events {
    std::vector<ChildExit> exits;  // each reported once, after what the child printed
    // Those sent to this process, and not passed on: SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1 and
    // SIGUSR2. SIGPIPE means that the reader of this process's output has gone.
    std::vector<int> signals;
  };

  /// Throws a `Failure` that names the cause if a program cannot be started.
  explicit Supervisor(const std::vector<ChildSpec>& children, const Backstage* backstage = nullptr);
  /// Kills what still runs and relays the last output.
  ~Supervisor();
  Supervisor(const Supervisor&) = delete;
  Supervisor& operator=(const Supervisor&) = delete;

  /// Relays output until there is an event, one of `others` is ready (its `revents` is set), or
  /// `timeout` passes. A negative one, like any longer, counts as a day.
  Events poll(std::span<pollfd> others, std::chrono::milliseconds timeout);

  /// Signals every running child, with its descendants.
  void signal_all(int signal);

  /// Writes to standard error. Unlike stdio, a stalled reader cannot keep the job from ending.
  void print_error(std::string_view text);

  /// Relays what the children have printed so far, and discards whatever they print later.
  void mute();

  [[nodiscard]] int running() const;
  /// 0 until it has been started.
  [[nodiscard]] int pid(int child) const;
  /// The children, and every process that they have started.
  [[nodiscard]] std::vector<ProcessEntry> descendants() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace rw

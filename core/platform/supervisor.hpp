#pragma once

#include <poll.h>

#include <chrono>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace rw {

struct ChildSpec {
  std::vector<std::string> command;                              // found on PATH, as by a shell
  std::vector<std::pair<std::string, std::string>> environment;  // on top of this process's
  std::string label;  // put before each line that it prints, such as "[2] "
};

struct ChildExit {
  int child = 0;  // its index among the specs
  int code = 0;   // its exit status, if `signal` is 0
  int signal = 0;

  [[nodiscard]] bool failed() const { return code != 0 || signal != 0; }
  /// "exited with status 3" or "was killed by SIGSEGV".
  [[nodiscard]] std::string describe() const;
};

/// Starts child processes, relays their output line by line with a label, and leaves none of them
/// or their descendants behind, even if this process is killed. One exists at a time.
class Supervisor {
 public:
  struct Events {
    std::vector<ChildExit> exits;  // each reported once, after what the child printed
    std::vector<int> signals;      // those sent to this process, such as SIGINT; not passed on
  };

  /// Throws a `Failure` that names the cause if a program cannot be started.
  explicit Supervisor(const std::vector<ChildSpec>& children);
  /// Kills what still runs and relays the last output.
  ~Supervisor();
  Supervisor(const Supervisor&) = delete;
  Supervisor& operator=(const Supervisor&) = delete;

  /// Relays output until there is an event, one of `others` is ready (its `revents` is set), or
  /// `timeout` passes.
  Events poll(std::span<pollfd> others, std::chrono::milliseconds timeout);

  /// Signals every running child, with its descendants.
  void signal_all(int signal);

  [[nodiscard]] int running() const;
  [[nodiscard]] int pid(int child) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace rw

#pragma once

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <string>
#include <vector>

#include "support/command.hpp"

namespace test {

using Words = std::vector<std::string>;

inline Words operator+(Words first, const Words& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

inline Words launch(int processes) {
  return {built("bin/rankwise"), "run", "-n", std::to_string(processes)};
}

/// scripted_rank.cpp lists the steps.
inline Words scripted(const Words& steps) {
  return Words{built("bin/tests/scripted_rank")} + steps;
}

inline Words shell(const std::string& script) { return {"sh", "-c", script}; }

/// Runs `script` in a shell in which "$@" is `command`.
inline Outcome run_within(const std::string& script, const Words& command) {
  return run(shell(script) + Words{"sh"} + command);
}

/// A named pipe at which a process waits, by reading, until the test lets it go on.
class Gate {
 public:
  Gate() { mkfifo(path().c_str(), 0600); }

  [[nodiscard]] std::string path() const { return folder_ / "gate"; }
  void let_through() const { close(open(path().c_str(), O_WRONLY | O_CLOEXEC)); }

 private:
  TempDir folder_;
};

}  // namespace test

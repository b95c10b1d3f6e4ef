#pragma once

#include <chrono>
#include <mutex>
#include <string>

#include "platform/relay.hpp"

namespace rw::sim {

/// Says on standard error how far a long task has got: on a terminal in one line that is kept up to
/// date and then erased, and elsewhere in a line now and then. Any thread may use it.
class StatusLine {
 public:
  StatusLine() = default;
  ~StatusLine() { erase(); }
  StatusLine(const StatusLine&) = delete;
  StatusLine& operator=(const StatusLine&) = delete;

  void set(std::string state);
  /// Call it several times a second.
  void tick();
  /// Prints a line that stays.
  void say(const std::string& text);

 private:
  using Clock = std::chrono::steady_clock;

  void erase();

  std::mutex mutex_;
  Outlet errors_{STDERR_FILENO};
  bool is_live_ = is_on_terminal();
  Clock::time_point started_ = Clock::now();
  std::chrono::seconds next_line_{10};
  std::string state_ = "starting";
  std::string drawn_;

  static bool is_on_terminal();
};

}  // namespace rw::sim

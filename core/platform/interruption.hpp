// Interrupting one thread with a signal, and seeing what it was doing.
#pragma once

#include <chrono>
#include <csignal>
#include <cstdint>
#include <ctime>
#include <optional>

namespace rw {

/// Signals the thread that made it, with its own address as the value. It never does if the system
/// has no timer left.
class ThreadAlarm {
 public:
  explicit ThreadAlarm(int signal);
  ~ThreadAlarm();
  ThreadAlarm(const ThreadAlarm&) = delete;
  ThreadAlarm& operator=(const ThreadAlarm&) = delete;

  void set(std::chrono::nanoseconds first, std::chrono::nanoseconds interval);

  /// Safe in a signal handler.
  void silence();

 private:
  std::optional<timer_t> timer_;
};

// The rest are for signal handlers.

struct Interruption {
  std::uintptr_t instruction = 0;
  std::uintptr_t stack_pointer = 0;
  bool was_blocked = false;  // in a system call, which now fails with EINTR
};

/// From a handler's third argument. Nothing on a processor that is neither x86-64 nor arm64.
std::optional<Interruption> read_interruption(const void* context);

/// Whether a debugger or the like is attached to this process.
bool is_traced();

}  // namespace rw

#pragma once

#include <atomic>
#include <chrono>
#include <optional>

#include "fiber/stack.hpp"
#include "platform/interruption.hpp"

namespace rw::sim {

/// While it lasts, takes the thread back from a fiber that overflows its stack, or that has not
/// given it up when the run's time is over. It borrows SIGSEGV and SIGURG for that, and passes on
/// every signal that is not its own.
class Rescue {
 public:
  enum class Cause : std::uint8_t { overflow, timeout };

  /// Called in signal handlers.
  class Host {
   public:
    /// Null while the host's own code runs.
    virtual Stack* running_stack() = 0;
    /// Of the fiber for which `Stack::open_reserve` succeeds, or null.
    virtual Stack* open_reserve(std::uintptr_t address) = 0;
    /// Asks for the thread back at the next call.
    virtual void time_is_up() = 0;
    /// Switches from the running fiber to the host, for good.
    virtual void abandon(Cause cause) = 0;

   protected:
    ~Host() = default;
  };

  /// The handlers, their stack and a timer. Each rescue sets up its own, with a dozen system calls,
  /// unless its thread keeps one for many runs.
  class Standby {
   public:
    Standby();
    ~Standby();
    Standby(const Standby&) = delete;
    Standby& operator=(const Standby&) = delete;

   private:
    friend Rescue;

    Standby* outer_;
    bool is_in_use_ = false;
    stack_t earlier_signal_stack_{};
    ThreadAlarm alarm_;
  };

  /// A timeout of 0 never expires, and nor does one under a debugger.
  Rescue(Host& host, std::chrono::nanoseconds timeout);
  ~Rescue();
  Rescue(const Rescue&) = delete;
  Rescue& operator=(const Rescue&) = delete;

  /// Call it when the host has the thread back, so that the next fiber gets its own grace.
  void renew();

 private:
  static void on_signal(int number, siginfo_t* details, void* context);
  bool on_fault(std::uintptr_t address, const Interruption& where, const void* context);
  void on_alarm(const Interruption& where, const void* context);
  void abandon(Cause cause, const void* context);

  Host& host_;
  Rescue* outer_;  // of a simulation that this one runs inside
  std::optional<Standby> own_standby_;
  Standby& standby_;
  std::atomic<int> alarms_ = 0;  // since the host last had the thread
  std::atomic<bool> has_abandoned_ = false;
  const Stack* overdue_ = nullptr;  // whose return was diverted for the timeout
};

}  // namespace rw::sim

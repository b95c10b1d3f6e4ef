#pragma once

#include <functional>
#include <thread>

#include "platform/futex.hpp"

namespace rw {

/// A thread that moves a call along while its caller is away computing. Waking it would cost more
/// than a short call does, so while callers come back to wait, it only looks in now and then.
class Deputy {
 public:
  /// `take_turn` does some of the work, or waits a while for some, and says if there was a call.
  explicit Deputy(std::function<bool()> take_turn);
  ~Deputy();
  Deputy(const Deputy&) = delete;
  Deputy& operator=(const Deputy&) = delete;

  /// After a call has started. A full fence must come between the two.
  void note_call() {
    if (state_.load() != in_use) rouse();
  }

  /// A caller is doing the work itself.
  void note_caller() { caller_came_.store(true, std::memory_order_relaxed); }

 private:
  enum : std::uint32_t { in_use, unused, asleep, stopping };

  void rouse();
  void serve();
  bool change(std::uint32_t from, std::uint32_t to);

  std::function<bool()> take_turn_;
  FutexWord state_ = asleep;
  std::atomic<bool> caller_came_ = false;
  std::thread thread_;
};

}  // namespace rw

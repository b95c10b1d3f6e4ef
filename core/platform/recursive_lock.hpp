#pragma once

#include "platform/futex.hpp"

namespace rw {

/// A lock that its holder may take again. Unlike `std::recursive_mutex`, it says how deep it is
/// held and whether it is wanted.
class RecursiveLock {
 public:
  void lock() {
    if (!try_lock()) wait_for_turn();
  }

  [[nodiscard]] bool try_lock() {
    const void* self = __builtin_thread_pointer();
    if (holder_.load(std::memory_order_relaxed) != self) {
      std::uint32_t seen = unlocked;
      if (!state_.compare_exchange_strong(seen, locked, std::memory_order_acquire)) return false;
      holder_.store(self, std::memory_order_relaxed);
    }
    ++depth_;
    return true;
  }

  void unlock() {
    if (--depth_ > 0) return;
    holder_.store(nullptr, std::memory_order_relaxed);
    if (state_.exchange(unlocked, std::memory_order_release) == wanted) futex_wake_all(state_);
  }

  /// For its holder.
  [[nodiscard]] int depth() const { return depth_; }

  /// Whether a thread is waiting for it.
  [[nodiscard]] bool is_wanted() const { return waiting_.load(std::memory_order_relaxed) > 0; }

 private:
  enum : std::uint32_t { unlocked, locked, wanted };

  [[gnu::noinline]] void wait_for_turn() {
    waiting_.fetch_add(1, std::memory_order_relaxed);
    while (state_.exchange(wanted, std::memory_order_acquire) != unlocked) {
      futex_wait({&state_, wanted}, std::chrono::hours(1));
    }
    waiting_.fetch_sub(1, std::memory_order_relaxed);
    holder_.store(__builtin_thread_pointer(), std::memory_order_relaxed);
    depth_ = 1;
  }

  FutexWord state_ = unlocked;
  int depth_ = 0;
  std::atomic<const void*> holder_ = nullptr;
  std::atomic<int> waiting_ = 0;
};

}  // namespace rw

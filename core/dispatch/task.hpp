#pragma once

#include <coroutine>
#include <exception>
#include <utility>

#include "dispatch/frames.hpp"

namespace rw {

/// A coroutine that starts at once and that another may await. Not thread-safe: whoever resumes it
/// holds the lock that it runs under.
class [[nodiscard]] Task {
 public:
  struct promise_type : FramePool::Promise {
    struct ResumeAwaiter : std::suspend_always {
      static std::coroutine_handle<> await_suspend(
          std::coroutine_handle<promise_type> ended) noexcept {
        return ended.promise().awaiter;
      }
    };

    Task get_return_object() { return Task(Handle::from_promise(*this)); }
    static std::suspend_never initial_suspend() { return {}; }
    static ResumeAwaiter final_suspend() noexcept { return {}; }
    static void return_void() {}
    void unhandled_exception() { exception = std::current_exception(); }

    std::coroutine_handle<> awaiter = std::noop_coroutine();
    std::exception_ptr exception;
  };

  Task() = default;
  Task(Task&& other) noexcept : handle_(std::exchange(other.handle_, {})) {}
  Task& operator=(Task&& other) noexcept {
    std::swap(handle_, other.handle_);
    return *this;
  }
  ~Task() {
    if (handle_) handle_.destroy();
  }

  [[nodiscard]] bool done() const { return !handle_ || handle_.done(); }

  /// Throws what ended it, if anything did.
  void rethrow() const {
    if (handle_ && handle_.promise().exception) std::rethrow_exception(handle_.promise().exception);
  }

  [[nodiscard]] bool await_ready() const { return done(); }
  void await_suspend(std::coroutine_handle<> awaiter) { handle_.promise().awaiter = awaiter; }
  void await_resume() const { rethrow(); }

 private:
  using Handle = std::coroutine_handle<promise_type>;

  explicit Task(Handle handle) : handle_(handle) {}

  Handle handle_;
};

/// A coroutine that nobody awaits. It frees itself, and must not throw.
struct DetachedTask {
  struct promise_type : FramePool::Promise {
    static DetachedTask get_return_object() { return {}; }
    static std::suspend_never initial_suspend() { return {}; }
    static std::suspend_never final_suspend() noexcept { return {}; }
    static void return_void() {}
    static void unhandled_exception() { std::terminate(); }
  };
};

}  // namespace rw

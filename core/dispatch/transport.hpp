#pragma once

#include <atomic>
#include <coroutine>
#include <functional>
#include <mutex>
#include <optional>
#include <vector>

#include "dispatch/error.hpp"
#include "dispatch/frames.hpp"
#include "loader/backend.hpp"
#include "platform/recursive_lock.hpp"

struct rw_request {
  /// `error` is null on success.
  virtual void complete(rw::ErrorPtr error) = 0;

 protected:
  ~rw_request() = default;
};

namespace rw {

/// A plugin's group, and the lock under which the core's algorithms run on it. They run on
/// whichever thread ends the step before, so a plugin with threads needs no help from the caller.
class Transport {
 public:
  /// Holds the lock. Leaving the outermost one runs what became ready meanwhile, so that the plugin
  /// is never called again from inside one of its own entries.
  class Section {
   public:
    explicit Section(Transport& transport) : transport_(transport) { transport_.lock_.lock(); }
    /// After `try_enter`.
    Section(Transport& transport, std::adopt_lock_t /*entered*/) : transport_(transport) {}
    ~Section() {
      if (transport_.has_work_to_drain()) transport_.drain();
      transport_.lock_.unlock();
    }
    Section(const Section&) = delete;
    Section& operator=(const Section&) = delete;

   private:
    Transport& transport_;
  };

  /// What waits for something other than the plugin. Both are called in a section.
  class Observer {
   public:
    /// What a failure that is about to be recorded followed from, if that is known, or else itself.
    [[nodiscard]] virtual Failure root_cause(const Failure& seen) const = 0;

    /// Before the plugin is stopped.
    virtual void transport_failed() = 0;

   protected:
    ~Observer() = default;
  };

  explicit Transport(const Backend& backend) : backend_(backend) {}

  void observe(Observer& observer) { observer_ = &observer; }

  /// Before `open`: what turns the first failure into the one that is recorded. It may wait
  /// briefly.
  void explain_with(std::function<Failure(const Failure&)> explain) {
    explain_ = std::move(explain);
  }

  void open(const rw_group_info& info);

  /// The first in a section, and the second once it has ended.
  void begin_closing(bool has_pending_work);
  void close();

  [[nodiscard]] const rw_plugin& plugin() const { return backend_.table; }
  [[nodiscard]] rw_group* group() const { return group_; }

  /// Ends the group for good. The first cause is the one that every operation reports.
  void fail(const Failure& cause);
  [[nodiscard]] bool failed() const { return failed_.load(std::memory_order_acquire); }
  [[nodiscard]] const Failure& failure() const { return *failure_; }
  void throw_if_failed() const {
    if (failed()) throw Failure(*failure_);
  }

  /// Takes the lock for a thread that only polls, and so gives way to any other.
  [[nodiscard]] bool try_enter() { return !lock_.is_wanted() && lock_.try_lock(); }

  // The rest are called in a section.

  /// Polls the plugin. True if that ended a request.
  bool progress();

  /// What becomes readable when `progress` has something to do, or -1.
  int wake_descriptor();

  /// How many requests the plugin has. Whoever submits and ends them counts.
  std::size_t& requests() { return requests_; }

  /// For whoever starts a coroutine that may end on another thread.
  FramePool& frames() { return frames_; }

  void resume_later(std::coroutine_handle<> coroutine) { ready_.push_back(coroutine); }

 private:
  [[nodiscard]] bool has_work_to_drain() const {
    return lock_.depth() == 1 && (must_stop_ || !ready_.empty());
  }
  void drain();
  void stop_plugin();

  rw_group* group_ = nullptr;
  std::atomic<bool> failed_ = false;
  const Backend& backend_;
  Observer* observer_ = nullptr;
  RecursiveLock lock_;
  std::size_t requests_ = 0;
  std::vector<std::coroutine_handle<>> ready_;
  FramePool frames_;
  std::optional<Failure> failure_;
  std::function<Failure(const Failure&)> explain_;
  bool open_ = false;
  bool must_stop_ = false;
};

}  // namespace rw

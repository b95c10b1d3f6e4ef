#pragma once

#include <atomic>
#include <coroutine>
#include <functional>
#include <mutex>
#include <optional>
#include <vector>

#include "dispatch/error.hpp"
#include "loader/backend.hpp"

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
    explicit Section(Transport& transport);
    ~Section();
    Section(const Section&) = delete;
    Section& operator=(const Section&) = delete;

   private:
    Transport& transport_;
  };

  /// `on_failure` is called once, in a section.
  Transport(const Backend& backend, std::function<void()> on_failure)
      : backend_(backend), on_failure_(std::move(on_failure)) {}

  void open(const rw_group_info& info);
  void close(bool has_pending_work);

  [[nodiscard]] const rw_plugin& plugin() const { return backend_.table; }
  [[nodiscard]] rw_group* group() const { return group_; }

  /// Ends the group for good. The first cause is the one that every operation reports.
  void fail(const Failure& cause);
  [[nodiscard]] bool failed() const { return failed_.load(std::memory_order_acquire); }
  void throw_if_failed() const {
    if (failed()) throw Failure(*failure_);
  }

  /// Polls the plugin, and gives its wake-up descriptor, or -1.
  int progress();

  /// In a section.
  void resume_later(std::coroutine_handle<> coroutine) { ready_.push_back(coroutine); }

 private:
  void drain();
  void stop_plugin();

  rw_group* group_ = nullptr;
  std::atomic<bool> failed_ = false;
  const Backend& backend_;
  std::function<void()> on_failure_;
  std::recursive_mutex mutex_;
  int depth_ = 0;
  std::vector<std::coroutine_handle<>> ready_;
  std::optional<Failure> failure_;
  bool open_ = false;
  bool must_stop_ = false;
};

}  // namespace rw

#pragma once

#include <coroutine>
#include <optional>

#include "analysis/group.hpp"
#include "dispatch/round.hpp"
#include "dispatch/task.hpp"
#include "shared/deputy.hpp"
#include "shared/hosts.hpp"
#include "shared/pipeline.hpp"

namespace rw {

/// A rank's collectives with the members of its group that share its memory, which may be none.
class Neighbourhood {
 public:
  Neighbourhood(Transport& transport, const GroupIdentity& group, int rank)
      : transport_(transport), group_(group), rank_(rank) {}

  /// Asks the plugin for the memory. Collective and blocking.
  void map();

  /// For a caller that waits: moves a running call along, and says whether it did. It looks up to
  /// `patience` more times for a neighbour that is late.
  bool attend(int patience);

  /// Keeps the deputy from competing with a caller that goes on attending, even while it sleeps.
  class Vigil {
   public:
    explicit Vigil(Neighbourhood* host) : host_(host) {
      if (host_ != nullptr) ++host_->vigils_;
    }
    ~Vigil() {
      if (host_ != nullptr) --host_->vigils_;
    }
    Vigil(const Vigil&) = delete;
    Vigil& operator=(const Vigil&) = delete;

   private:
    Neighbourhood* host_;
  };

  [[nodiscard]] bool is_running() const { return is_running_.load(std::memory_order_acquire); }
  [[nodiscard]] bool is_crowded() const { return is_crowded_.load(std::memory_order_relaxed); }

  // The rest are called in a section of the transport.

  /// After `map`, every rank must find out where the others are before its first collective.
  [[nodiscard]] bool needs_survey() const { return !mapped_.empty() && !hosts_; }
  Task survey(Round& round);

  /// Null if no two ranks share memory.
  [[nodiscard]] const Hosts* hosts() const {
    return hosts_ && hosts_->count() < group_.size ? &*hosts_ : nullptr;
  }
  [[nodiscard]] bool is_whole_group() const { return is_whole_group_; }

  struct Awaiter {
    Neighbourhood& owner;

    [[nodiscard]] bool await_ready() const { return !owner.is_running(); }
    void await_suspend(std::coroutine_handle<> waiter) const { owner.waiter_ = waiter; }
    void await_resume() const {
      if (owner.outcome_ == State::waiting) owner.transport_.throw_if_failed();
    }
  };

  /// Starts a call whose ranks are places in the neighbourhood; see `Pipeline::start`. A rank that
  /// is alone may pass only what makes its output its input.
  void start(const Collective& call, const Digest* digest, int divisor);
  [[nodiscard]] Awaiter end() { return {*this}; }

  /// Both, for a call that is known to match.
  [[nodiscard]] Awaiter run(const Collective& call, int divisor = 1) {
    start(call, nullptr, divisor);
    return end();
  }

  [[nodiscard]] bool disagreed() const { return outcome_ == State::disagreed; }

  /// While `is_running`: what to sleep on, unless there is something to do.
  [[nodiscard]] std::optional<FutexWatch> prepare_to_sleep();

  /// The plugin may hear first from a neighbour that gave up because of another.
  [[nodiscard]] Failure root_cause(const Failure& seen) const;

  /// Once the transport has failed: ends a running call, and tells the neighbours why.
  void abandon();

  /// Likewise once it is closing, before the plugin frees the memory.
  void close();

 private:
  using State = Pipeline::State;

  bool advance(int patience);
  bool take_turn_as_deputy();
  void fail_if_deserted();
  void end_call(State outcome);
  void leave(Board::Exit how, const Failure& explanation);
  [[nodiscard]] Failure own_loss(const char* deed) const;

  Transport& transport_;
  std::atomic<bool> is_running_ = false;
  std::atomic<bool> is_crowded_ = false;
  std::atomic<int> vigils_ = 0;
  bool is_whole_group_ = false;
  std::uint64_t next_step_to_linger_ = 0;
  State outcome_ = State::done;
  std::coroutine_handle<> waiter_;
  std::optional<Board> board_;
  std::optional<Pipeline> pipeline_;
  const GroupIdentity& group_;
  int rank_;
  std::vector<int> mapped_;
  std::optional<Hosts> hosts_;
  std::unique_ptr<Deputy> deputy_;
};

}  // namespace rw

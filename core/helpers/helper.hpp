#pragma once

#include <coroutine>
#include <memory>
#include <span>
#include <vector>

#include "dispatch/array.hpp"
#include "dispatch/comm.hpp"
#include "dispatch/operation.hpp"
#include "dispatch/task.hpp"

namespace rw {

/// A call that takes several collectives, written as a coroutine that stages them. The caller's
/// thread drives it (see `submit`), so it works the same on every backend.
class Helper {
 public:
  enum class State : std::uint8_t { waiting, opening, handed_back };

  /// Runs up to its first stage.
  explicit Helper(Operation call);

  // For the driver.
  [[nodiscard]] State state() const { return state_; }
  void hand_over_staged(std::vector<Operation>& stage);
  void resume();
  /// Runs what is left once the last stage has ended, or throws again what that threw.
  void finish();

  // For the coroutine.
  [[nodiscard]] Comm& comm() const { return *call_.comm; }
  [[nodiscard]] const rw_op& request() const { return call_.op; }
  [[nodiscard]] std::size_t ranks() const { return static_cast<std::size_t>(comm().size()); }

  /// A descriptor that reports show as the user's call.
  [[nodiscard]] rw_op part(rw_op_kind kind, const rw_buffer& input, const rw_buffer& output,
                           std::uint32_t flags = 0) const;
  void stage(const rw_op& op) { staged_.emplace_back(comm(), op); }

  struct Pause : std::suspend_always {
    Helper& helper;
    State state;

    void await_suspend(std::coroutine_handle<> coroutine) const {
      helper.state_ = state;
      helper.paused_ = coroutine;
    }
  };

  /// Resumes once what is staged has ended.
  Pause staged_ends() { return {{}, *this, State::waiting}; }
  /// The same, but the user gets the work meanwhile. Nothing can be staged after it.
  Pause user_waits() { return {{}, *this, State::handed_back}; }
  /// Resumes with `child` opened from `seat`.
  Pause seat_opens() { return {{}, *this, State::opening}; }

  [[nodiscard]] std::unique_ptr<Array> allocate(const rw_buffer& like) const;

  Seat seat;
  Comm::Handle child;
  std::unique_ptr<Array> result;
  bool taken = false;

 private:
  Operation call_;
  std::vector<Operation> staged_;
  State state_ = State::handed_back;
  std::coroutine_handle<> paused_;
  Task task_;
};

Task all_gather_new(Helper& helper);
Task all_gather_ragged(Helper& helper);
Task fetch_rows(Helper& helper);
Task broadcast_new(Helper& helper);
Task split_group(Helper& helper);
Task make_subgroup(Helper& helper);

}  // namespace rw

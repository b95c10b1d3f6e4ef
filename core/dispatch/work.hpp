#pragma once

#include <atomic>
#include <chrono>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "dispatch/operation.hpp"
#include "support/small_vector.hpp"

struct rw_work {};

namespace rw {

class Helper;

/// Operations that were started together. It lives until they have ended and its handle is gone.
class Work final : public rw_work, public Recycled {
 public:
  struct Releaser {
    void operator()(Work* work) const { work->release(); }
  };
  using Handle = std::unique_ptr<Work, Releaser>;
  using Helpers = std::vector<std::unique_ptr<Helper>>;

  /// `helpers` are finished by the first wait that succeeds. Entries may be null.
  static Handle start(std::vector<Operation> operations, Helpers helpers);
  static Handle start(std::vector<Operation> operations);
  /// Throws if `call` is not valid.
  static Handle start(Comm& comm, const rw_op& call);

  /// The index of one that has ended, or nothing if `timeout` passes first. Without a timeout, the
  /// communicators' own applies and aborts them. Null entries are skipped.
  static std::optional<std::size_t> await_any(std::span<Work* const> works,
                                              std::optional<std::chrono::nanoseconds> timeout,
                                              rw_site site, bool is_step = false);

  /// A part of a wait that gives up only after `timeout`, or else the communicator's, and then
  /// aborts it. True if the work has ended.
  bool await_step(std::optional<std::chrono::nanoseconds> timeout, rw_site site);

  /// For work that has ended: throws its error, or else finishes its helpers.
  void conclude();

  void wait(rw_site site);

  /// Returns once the buffers are no longer in use.
  void cancel();

  [[nodiscard]] bool ended() const { return holds_ < operation_hold; }
  [[nodiscard]] bool inherited() const;
  [[nodiscard]] std::uint64_t batch() const { return batch_; }
  [[nodiscard]] std::span<const Operation> operations() const { return operations_; }

  /// Null if there are no operations.
  [[nodiscard]] const Backend* backend() const;

  /// Null if the call at `index` was no helper.
  [[nodiscard]] Helper* helper(std::size_t index) const;
  [[nodiscard]] bool has_helpers() const { return !helpers_.empty(); }

  void operation_ended();

 private:
  Work(std::vector<Operation> operations, Helpers helpers);
  Work(Comm& comm, const rw_op& call);
  ~Work();

  void start_operations();
  void release();
  void fail_communicators(const Failure& cause);

  // What keeps it alive, in one word so that an operation ends with a single atomic update.
  static constexpr std::size_t handle_hold = 1;
  static constexpr std::size_t operation_hold = 2;  // for each that is pending

  std::atomic<std::size_t> holds_ = handle_hold;
  // What ends on the thread that is still starting it needs no atomic update, and wakes nobody.
  std::atomic<const void*> starting_thread_ = nullptr;
  std::size_t ended_at_start_ = 0;
  bool concluded_ = false;
  std::uint64_t batch_ = 0;
  std::chrono::steady_clock::time_point first_step_;
  SmallVector<Operation> operations_;
  Helpers helpers_;
};

}  // namespace rw

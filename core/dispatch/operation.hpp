#pragma once

#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "dispatch/transport.hpp"
#include "record/log.hpp"
#include "support/recycling.hpp"

namespace rw {

class Comm;
class Work;

/// A validated call, with its own copy of everything that its descriptor points to but the data.
class Operation final : public rw_request {
 public:
  /// Throws if `described` is not a valid call on `target`.
  Operation(Comm& target, const rw_op& described);

  void complete(ErrorPtr outcome) override;

  rw_op op;
  std::shared_ptr<Comm> comm;
  Work* work = nullptr;
  ErrorPtr error;
  record::Ticket ticket;
  Operation* next_queued = nullptr;

 private:
  void keep_arrays();

  std::vector<std::uint64_t, RecyclingAllocator<std::uint64_t>> storage_;
};

/// Operations in order, each in one queue at most.
class OperationQueue {
 public:
  [[nodiscard]] bool empty() const { return first_ == nullptr; }
  [[nodiscard]] Operation* front() const { return first_; }

  void push_back(Operation* operation) {
    (empty() ? first_ : last_->next_queued) = operation;
    last_ = operation;
  }

  Operation* pop_front() { return std::exchange(first_, first_->next_queued); }

 private:
  Operation* first_ = nullptr;
  Operation* last_ = nullptr;
};

/// What a call reports when its group has failed with `cause`.
Failure as_error_of(const rw_op& op, const Failure& cause);

}  // namespace rw

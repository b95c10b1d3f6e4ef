#pragma once

#include <cstddef>
#include <memory>
#include <utility>

#include "rankwise/communicator.hpp"

namespace rankwise {

/// Operations that start together and are waited on as one: an exchange of sends and recvs, or one
/// call for each rank of this process.
///
///     Batch batch;
///     batch.on(comm).send(mine, next);
///     batch.on(comm).recv(theirs, previous);
///     batch.submit().wait();
///
/// None may write memory that another uses, and a helper is the only call on its communicator.
class Batch {
 public:
  class Target : public detail::Operations<Target> {
   private:
    friend class Batch;
    friend class detail::Operations<Target>;

    Target(Batch& batch, Communicator& comm) : batch_(&batch), comm_(comm.c_handle()) {}

    void issue(const rw_op& op) {
      detail::check(rw_batch_add(batch_->handle_.get(), comm_, &op));
      ++batch_->size_;
    }

    template <class Result>
    Ticket<Result> issue_helper(const rw_op& op) {
      issue(op);
      return {batch_->size_ - 1};
    }

    Batch* batch_;
    rw_comm* comm_;
  };

  Batch() {
    rw_batch* handle = nullptr;
    detail::check(rw_batch_create(&handle));
    handle_.reset(handle);
  }

  /// Has the operations of `comm`, and adds them to this batch.
  [[nodiscard]] Target on(Communicator& comm) { return {*this, comm}; }

  /// Starts what was added and leaves the batch empty.
  Work submit() {
    size_ = 0;
    rw_work* work = nullptr;
    detail::check(rw_batch_submit(handle_.get(), &work));
    return Work(work);
  }

 private:
  std::unique_ptr<rw_batch, detail::Releaser<rw_batch_free>> handle_;
  std::size_t size_ = 0;
};

}  // namespace rankwise

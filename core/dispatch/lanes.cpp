#include "dispatch/lanes.hpp"

#include <cstring>

#include "analysis/findings.hpp"
#include "analysis/matching.hpp"
#include "dispatch/comm.hpp"
#include "dispatch/operation.hpp"
#include "dispatch/progress.hpp"
#include "dispatch/round.hpp"

namespace rw {

void Lanes::enqueue(Operation& operation) {
  const rw_op& op = operation.op;
  const bool is_next = !is_transfer(op.kind) && collective_lane_.empty();
  const Collectives::Start start = is_next ? collectives_.try_start(op) : Collectives::Start::none;
  if (start == Collectives::Start::ended) return operation.complete(nullptr);

  const FramePool::Use use(comm_.transport().frames());
  count_pending(1);
  if (!is_transfer(op.kind)) {
    collective_lane_.push_back(&operation);
    if (is_next) drain_collectives(start == Collectives::Start::begun);
  } else if (op.peer == comm_.rank()) {
    meet_self(operation);
  } else {
    const auto [lane, is_new] = transfer_lanes_.try_emplace({op.kind, op.peer, op.tag});
    lane->second.push_back(&operation);
    if (is_new) drain_transfers(lane);
  }
}

DetachedTask Lanes::drain_collectives(bool first_has_begun) {
  while (!collective_lane_.empty()) {
    Operation& operation = *collective_lane_.front();
    const rw_op& op = operation.op;
    ErrorPtr error;
    try {
      Task call =
          std::exchange(first_has_begun, false) ? collectives_.finish(op) : collectives_.run(op);
      co_await std::move(call);
    } catch (...) {
      error = current_error_of(op);
    }
    collective_lane_.pop_front();
    finish(operation, std::move(error));
  }
}

DetachedTask Lanes::drain_transfers(Queues::iterator lane) {
  Queue& queue = lane->second;
  while (!queue.empty()) {
    Operation& operation = *queue.front();
    const rw_op& op = operation.op;
    ErrorPtr error;
    try {
      comm_.transport().throw_if_failed();
      if (comm_.job().checks) co_await check_transfer(comm_, op);
      Round round(comm_.transport(), op.tag);
      round.add(op);
      co_await round.run();
    } catch (...) {
      error = current_error_of(op);
    }
    queue.pop_front();
    finish(operation, std::move(error));
  }
  transfer_lanes_.erase(lane);
}

ErrorPtr Lanes::current_error_of(const rw_op& op) {
  Failure failure = current_failure();
  if (failure.status != RW_ERROR_MISMATCH) {
    comm_.transport().fail(failure);  // the ranks are no longer in step
    failure = as_error_of(op, comm_.transport().failure());
  }
  return std::make_unique<rw_error>(failure);
}

void Lanes::meet_self(Operation& operation) {
  const bool sends = operation.op.kind == RW_OP_SEND;
  const auto partners =
      waiting_for_self_.find({sends ? RW_OP_RECV : RW_OP_SEND, 0, operation.op.tag});
  if (partners == waiting_for_self_.end()) {
    waiting_for_self_[{operation.op.kind, 0, operation.op.tag}].push_back(&operation);
    if (comm_.transport().failed()) fail_unmatched();
    return;
  }
  Operation& partner = *partners->second.pop_front();
  if (partners->second.empty()) waiting_for_self_.erase(partners);

  const rw_op& send = sends ? operation.op : partner.op;
  const rw_op& recv = sends ? partner.op : operation.op;
  const auto finding = compare_transfer(comm_.group(), Call(send), Call(recv));
  if (!finding && send.input.count > 0) {
    std::memmove(recv.output.data, send.input.data, size_in_bytes(send.input));
  }
  for (Operation* one : {&partner, &operation}) {
    finish(*one,
           finding ? std::make_unique<rw_error>(as_failure(RW_ERROR_MISMATCH, *finding)) : nullptr);
  }
}

Failure Lanes::root_cause(const Failure& seen) const {
  return comm_.neighbourhood()->root_cause(seen);
}

void Lanes::transport_failed() {
  collectives_.neighbourhood().abandon();
  fail_unmatched();
}

void Lanes::fail_unmatched() {
  for (auto& [key, queue] : std::exchange(waiting_for_self_, {})) {
    while (!queue.empty()) {
      finish(*queue.pop_front(), ErrorPtr(guarded([&] { comm_.transport().throw_if_failed(); })));
    }
  }
}

// Only the holder of the lock writes it.
void Lanes::count_pending(int change) {
  pending_.store(pending_.load(std::memory_order_relaxed) + change, std::memory_order_release);
}

void Lanes::finish(Operation& operation, ErrorPtr error) {
  count_pending(-1);  // first, so that a caller who then closes at once finds nothing to abort
  operation.complete(std::move(error));
  if (idle()) wake_waiters();
}

}  // namespace rw

#include "dispatch/lanes.hpp"

#include <cstring>

#include "analysis/findings.hpp"
#include "analysis/matching.hpp"
#include "compose/compose.hpp"
#include "dispatch/comm.hpp"
#include "dispatch/operation.hpp"
#include "dispatch/progress.hpp"
#include "dispatch/round.hpp"
#include "kernels/reduce.hpp"

namespace rw {

void Lanes::enqueue(Operation& operation) {
  const rw_op& op = operation.op;
  ++pending_;
  if (is_transfer(op.kind) && op.peer == comm_.rank()) return meet_self(operation);
  const auto lane =
      lanes_.try_emplace(is_transfer(op.kind) ? Key{op.kind, op.peer, op.tag} : Key{});
  lane.first->second.push_back(&operation);
  if (lane.second) drain(lane.first);
}

DetachedTask Lanes::drain(Queues::iterator lane) {
  std::deque<Operation*>& queue = lane->second;
  while (!queue.empty()) {
    Operation& operation = *queue.front();
    const rw_op& op = operation.op;
    ErrorPtr error;
    try {
      comm_.transport().throw_if_failed();
      Task task = is_transfer(op.kind) ? transfer(op) : collective(op);
      co_await std::move(task);
    } catch (...) {
      Failure failure = current_failure();
      if (failure.status != RW_ERROR_MISMATCH) {
        comm_.transport().fail(failure);  // the ranks are no longer in step
        failure = {failure.status, fmt::format("{} at {}: {}", Call(op).name(),
                                               printable(describe(op.site)), failure.what())};
      }
      error = std::make_unique<rw_error>(failure);
    }
    queue.pop_front();
    finish(operation, std::move(error));
  }
  lanes_.erase(lane);
}

Task Lanes::transfer(const rw_op& op) {
  if (comm_.job().checks) co_await signatures_.transfer(op);
  Round round(comm_.transport(), op, op.tag);
  round.add(op);
  co_await round.run();
}

Task Lanes::collective(const rw_op& op) {
  if (comm_.job().checks) {
    co_await signatures_.collective(op);
    if (op.kind == RW_OP_BARRIER) co_return;  // every rank has just been heard from
  }
  rw_op plain = op;
  if (op.reduce == RW_AVG) plain.reduce = RW_SUM;
  Scratch staged;
  if (is_all_to_all(op.kind) && op.input.data == op.output.data && op.input.count > 0) {
    staged = make_scratch(size_in_bytes(op.input));
    plain.input.data = std::memcpy(staged.get(), op.input.data, size_in_bytes(op.input));
  }
  Transport& transport = comm_.transport();
  transport.throw_if_failed();
  Round round(transport, op, tag_on(Channel::collective));
  const auto is_native = transport.plugin().is_native;
  if (comm_.size() > 1 && !comm_.job().compose_all && is_native != nullptr &&
      is_native(transport.group(), &plain) != 0) {
    round.add(plain);
    co_await round.run();
  } else {
    const Composition composition{round, plain, comm_.rank(), comm_.size()};
    co_await compose(composition);
  }
  if (op.reduce == RW_AVG) divide(op.output.dtype, op.output.data, op.output.count, comm_.size());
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
  Operation& partner = *partners->second.front();
  partners->second.pop_front();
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

void Lanes::fail_unmatched() {
  for (auto& [key, queue] : std::exchange(waiting_for_self_, {})) {
    for (Operation* operation : queue) {
      finish(*operation, ErrorPtr(guarded([&] { comm_.transport().throw_if_failed(); })));
    }
  }
}

void Lanes::finish(Operation& operation, ErrorPtr error) {
  --pending_;  // first, so that a caller who then closes at once finds nothing to abort
  operation.complete(std::move(error));
  if (idle()) wake_waiters();
}

}  // namespace rw

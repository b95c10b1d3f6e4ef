#include "dispatch/round.hpp"

namespace rw {

void Round::send(int peer, const void* data, std::uint64_t bytes) {
  add_transfer(RW_OP_SEND, peer, const_cast<void*>(data), bytes);
}

void Round::recv(int peer, void* data, std::uint64_t bytes) {
  add_transfer(RW_OP_RECV, peer, data, bytes);
}

void Round::add_transfer(rw_op_kind kind, int peer, void* data, std::uint64_t bytes) {
  if (bytes == 0) return;
  rw_op op{};
  op.struct_size = sizeof op;
  op.kind = kind;
  op.input.dtype = op.output.dtype = RW_UINT8;
  op.input.element_size = op.output.element_size = 1;
  rw_buffer& buffer = kind == RW_OP_SEND ? op.input : op.output;
  buffer.data = data;
  buffer.count = bytes;
  op.peer = peer;
  op.tag = tag_;
  op.flags = RW_OP_FLAG_BOOKKEEPING;
  op.site = whole_->site;
  op.group_id = whole_->group_id;
  op.sequence = whole_->sequence;
  op.batch = whole_->batch;
  add(op);
}

void Round::post() {
  if (pending_ > 0 || steps_.empty()) return;
  pending_ = 1;  // held until it is awaited, as a step may end inside `submit`
  failed_ = transport_.failed();
  if (failed_) return;
  const rw_plugin& plugin = transport_.plugin();
  if (plugin.begin_batch != nullptr) plugin.begin_batch();
  for (Step& step : steps_) {
    ++pending_;
    ++transport_.requests();
    if (ErrorPtr error{plugin.submit(transport_.group(), &step.op, &step)}) {
      step_ended(std::move(error));
      break;
    }
  }
  if (plugin.end_batch != nullptr) note(ErrorPtr(plugin.end_batch()));
}

bool Round::start(std::coroutine_handle<> waiter) {
  post();
  waiter_ = waiter;
  return --pending_ > 0;
}

void Round::note(const ErrorPtr& error) {
  if (!error) return;
  failed_ = true;
  transport_.fail(*error);
}

void Round::step_ended(ErrorPtr error) {
  const Transport::Section section(transport_);
  note(error);
  --transport_.requests();
  if (--pending_ == 0) transport_.resume_later(waiter_);
}

void Round::finish() {
  steps_.clear();
  if (failed_) transport_.throw_if_failed();
}

}  // namespace rw

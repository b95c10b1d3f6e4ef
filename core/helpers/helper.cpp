#include "helpers/helper.hpp"

namespace rw {
namespace {

Task run(Helper& helper) {
  switch (helper.request().kind) {
    case RW_OP_ALL_GATHER_NEW:
      return all_gather_new(helper);
    case RW_OP_ALL_GATHER_RAGGED:
      return all_gather_ragged(helper);
    case RW_OP_FETCH_ROWS:
      return fetch_rows(helper);
    case RW_OP_BROADCAST_NEW:
      return broadcast_new(helper);
    case RW_OP_SPLIT:
      return split_group(helper);
    default:
      return make_subgroup(helper);
  }
}

}  // namespace

Helper::Helper(Operation call) : call_(std::move(call)) {
  task_ = run(*this);
  task_.rethrow();
}

void Helper::hand_over_staged(std::vector<Operation>& stage) {
  for (Operation& operation : staged_) stage.push_back(std::move(operation));
  staged_.clear();
}

void Helper::resume() {
  state_ = State::handed_back;
  paused_.resume();
  task_.rethrow();
}

void Helper::finish() {
  if (!task_.done()) resume();
  task_.rethrow();
}

rw_op Helper::part(rw_op_kind kind, const rw_buffer& input, const rw_buffer& output,
                   std::uint32_t flags) const {
  rw_op op{};
  op.kind = kind;
  op.input = input;
  op.output = output;
  op.part_count = ranks();
  op.peer = request().peer;
  op.flags = request().flags | flags;
  op.stream = request().stream;
  op.label = request().label;
  op.name = request().name != nullptr ? request().name : op_name(request().kind);
  op.via = request().via;
  op.site = request().site;
  return op;
}

std::unique_ptr<Array> Helper::allocate(const rw_buffer& like) const {
  return std::make_unique<Array>(comm(), like, request().site);
}

}  // namespace rw

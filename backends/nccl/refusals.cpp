#include "refusals.hpp"

#include "lacks.hpp"

namespace rw::nccl_backend {
namespace {

void vet_place(const rw_buffer& buffer, const char* role) {
  if (buffer.count == 0 || buffer.memory == RW_MEMORY_DEVICE) return;
  throw Error(RW_ERROR_INVALID_ARGUMENT,
              std::string("the ") + role +
                  " is in host memory, and NCCL works on device memory; allocate it with "
                  "cudaMalloc or the communicator's `empty` or `copy_of`");
}

bool is_with_self(const Call& call) {
  return call.request != nullptr && is_transfer(*call.op) && call.op->peer == call.group->rank;
}

// The size of the first one of this kind from `next` on, which is moved past it.
std::optional<std::uint64_t> next_size(std::span<const Call> batch, std::size_t& next,
                                       const Group* group, rw_op_kind kind) {
  while (next < batch.size()) {
    const Call& call = batch[next++];
    if (call.group != group || call.op->kind != kind || !is_with_self(call)) continue;
    return size_in_bytes(kind == RW_OP_SEND ? call.op->input : call.op->output);
  }
  return std::nullopt;
}

std::optional<Error> pairing_problem(std::span<const Call> batch, const Group* group) {
  for (std::size_t next_send = 0, next_recv = 0;;) {
    const auto sent = next_size(batch, next_send, group, RW_OP_SEND);
    const auto wanted = next_size(batch, next_recv, group, RW_OP_RECV);
    if (!sent && !wanted) return std::nullopt;
    if (!sent || !wanted) {
      return Error(RW_ERROR_UNSUPPORTED,
                   "on NCCL a send to self and its recv must start together; put both in a batch");
    }
    if (*sent == *wanted) continue;
    return Error(RW_ERROR_MISMATCH, "a send to self has " + std::to_string(*sent) +
                                        " bytes and its recv " + std::to_string(*wanted) +
                                        "; give both one size");
  }
}

}  // namespace

void vet(const Group& group, const rw_op& op) {
  if (const char* lack = what_nccl_lacks(op)) throw Error(RW_ERROR_UNSUPPORTED, lack);
  vet_place(op.input, "input");
  vet_place(op.output, "output");
  if (op.kind == RW_OP_ALL_TO_ALL_V && op.input_counts != nullptr && op.output_counts != nullptr &&
      op.input_counts[group.rank] != op.output_counts[group.rank]) {
    throw Error(RW_ERROR_INVALID_ARGUMENT,
                "this rank's entries in the input's and the output's counts differ; it gets from "
                "itself what it sends to itself, so make them equal");
  }
  if (op.kind >= RW_OP_ALL_GATHER_NEW && op.stream != nullptr &&
      is_capturing(group.stream_or_own(op.stream))) {
    throw Error(RW_ERROR_UNSUPPORTED,
                "this call exchanges sizes on the host, so it cannot be captured in a CUDA graph; "
                "make it before the capture, or use the form that takes counts");
  }
}

void refuse_unpaired_self_transfers(std::span<Call> batch) {
  const Group* checked = nullptr;
  for (const Call& first : batch) {
    if (!is_with_self(first) || std::exchange(checked, first.group) == first.group) continue;
    const std::optional<Error> problem = pairing_problem(batch, checked);
    if (!problem) continue;
    for (Call& call : batch) {
      if (call.group != checked || !is_with_self(call)) continue;
      services->complete(std::exchange(call.request, nullptr), problem->for_core());
    }
  }
}

}  // namespace rw::nccl_backend

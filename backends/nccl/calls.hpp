// Operations as NCCL's calls.
#pragma once

#include "group.hpp"

namespace rw::nccl_backend {

/// One operation on its way to NCCL.
struct Call {
  Group* group;
  const rw_op* op;
  rw_request* request;  // null once it is completed or in flight
  cudaStream_t stream;
  const void* input;  // the operation's, or a copy of it
  bool is_captured = false;
};

inline bool is_transfer(const rw_op& op) { return op.kind == RW_OP_SEND || op.kind == RW_OP_RECV; }

inline std::uint64_t size_in_bytes(const rw_buffer& buffer) {
  return buffer.count * buffer.element_size;
}

/// Whether `hand_to_nccl` makes one call at most, and so needs no NCCL group around it.
bool is_one_call(const rw_op& op);

/// With the group's `calling` held.
void hand_to_nccl(const Call& call);

}  // namespace rw::nccl_backend

// The simulator's `nccl` model includes this too, so it needs nothing of CUDA.
#pragma once

#include "rankwise/types.h"

namespace rw::nccl_backend {

/// Why NCCL cannot do a valid call, with what to do instead; null if it can.
inline const char* what_nccl_lacks(const rw_op& op) {
  if (op.tag != 0) {
    return "NCCL has no tags, and pairs sends and recvs in the order of issue; leave the tag at 0, "
           "or make a communicator for each with `split`";
  }
  const bool reduces = op.kind == RW_OP_ALL_REDUCE || op.kind == RW_OP_REDUCE ||
                       op.kind == RW_OP_REDUCE_SCATTER || op.kind == RW_OP_REDUCE_SCATTER_V;
  if (!reduces) return nullptr;
  const rw_dtype dtype = op.input.dtype;
  if (dtype == RW_INT16 || dtype == RW_UINT16) {
    return "NCCL cannot reduce 16-bit integers; convert them to int32";
  }
  if (dtype == RW_BOOL && op.reduce == RW_XOR) {
    return "NCCL has no xor; sum as uint8 and take the lowest bit";
  }
  if (dtype != RW_BOOL && op.reduce >= RW_AND) {
    return "NCCL has no bitwise reductions of integers; reduce flags as bool, or all_gather the "
           "values and combine them in a kernel";
  }
  return nullptr;
}

}  // namespace rw::nccl_backend

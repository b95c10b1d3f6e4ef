// Facts about the enumerations of types.h.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "rankwise/types.h"

namespace rw {

/// Null for an unknown value.
const char* dtype_name(rw_dtype dtype);
const char* reduce_op_name(rw_reduce_op op);
const char* op_name(rw_op_kind kind);

/// 0 for an opaque or unknown type.
std::size_t dtype_size(rw_dtype dtype);

/// "file:line", or "an unknown line".
std::string describe(rw_site site);

constexpr bool is_transfer(rw_op_kind kind) { return kind == RW_OP_SEND || kind == RW_OP_RECV; }

constexpr bool is_helper(rw_op_kind kind) { return kind >= RW_OP_ALL_GATHER_NEW; }

constexpr bool is_uneven(rw_op_kind kind) {
  return kind >= RW_OP_GATHER_V && kind <= RW_OP_ALL_TO_ALL_V;
}

constexpr bool is_all_to_all(rw_op_kind kind) {
  return kind == RW_OP_ALL_TO_ALL || kind == RW_OP_ALL_TO_ALL_V;
}

/// The output is one part from each rank.
constexpr bool gathers(rw_op_kind kind) {
  return kind == RW_OP_GATHER || kind == RW_OP_GATHER_V || kind == RW_OP_ALL_GATHER ||
         kind == RW_OP_ALL_GATHER_V;
}

/// The input is one part for each rank.
constexpr bool scatters(rw_op_kind kind) {
  return kind == RW_OP_SCATTER || kind == RW_OP_SCATTER_V || kind == RW_OP_REDUCE_SCATTER ||
         kind == RW_OP_REDUCE_SCATTER_V;
}

constexpr bool reduces(rw_op_kind kind) {
  return kind == RW_OP_REDUCE || kind == RW_OP_ALL_REDUCE || kind == RW_OP_REDUCE_SCATTER ||
         kind == RW_OP_REDUCE_SCATTER_V;
}

constexpr bool only_root_reads(rw_op_kind kind) {
  return kind == RW_OP_BROADCAST || kind == RW_OP_SCATTER || kind == RW_OP_SCATTER_V ||
         kind == RW_OP_BROADCAST_NEW;
}

constexpr bool only_root_writes(rw_op_kind kind) {
  return kind == RW_OP_REDUCE || kind == RW_OP_GATHER || kind == RW_OP_GATHER_V;
}

constexpr bool is_rooted(rw_op_kind kind) {
  return only_root_reads(kind) || only_root_writes(kind);
}

/// For a buffer that has been validated.
constexpr std::uint64_t size_in_bytes(const rw_buffer& buffer) {
  return buffer.count * buffer.element_size;
}

inline std::byte* bytes_of(const rw_buffer& buffer) { return static_cast<std::byte*>(buffer.data); }

}  // namespace rw

// Facts about the enumerations of types.h.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>

#include "rankwise/types.h"

namespace rw {

namespace tables {

struct TypeFacts {
  const char* name;
  std::size_t size;
};

inline constexpr std::array<TypeFacts, RW_OPAQUE + 1> types{{
    {nullptr, 0},
    {"bool", 1},
    {"int8", 1},
    {"uint8", 1},
    {"int16", 2},
    {"uint16", 2},
    {"int32", 4},
    {"uint32", 4},
    {"int64", 8},
    {"uint64", 8},
    {"float16", 2},
    {"bfloat16", 2},
    {"float32", 4},
    {"float64", 8},
    {"float8_e4m3", 1},
    {"float8_e5m2", 1},
    {"opaque", 0},
}};

inline constexpr std::array reductions{"sum", "product", "min", "max", "avg", "and", "or", "xor"};

inline constexpr std::array operations{
    "send",         "recv",       "barrier",          "broadcast",      "reduce",     "all_reduce",
    "gather",       "all_gather", "scatter",          "reduce_scatter", "all_to_all", "gather_v",
    "all_gather_v", "scatter_v",  "reduce_scatter_v", "all_to_all_v"};

inline constexpr std::array helper_operations{
    "all_gather_v", "all_gather_ragged", "fetch_rows", "broadcast_new", "split", "subgroup"};

template <class Table>
constexpr auto entry(const Table& table, std::int64_t index) {
  const auto position = static_cast<std::size_t>(index);
  return position < table.size() ? table[position] : typename Table::value_type{};
}

}  // namespace tables

/// The names are null for an unknown value.
constexpr const char* dtype_name(rw_dtype dtype) {
  return tables::entry(tables::types, dtype).name;
}

constexpr const char* reduce_op_name(rw_reduce_op op) {
  return tables::entry(tables::reductions, op);
}

constexpr const char* op_name(rw_op_kind kind) {
  const std::int64_t index = kind;
  return kind >= RW_OP_ALL_GATHER_NEW
             ? tables::entry(tables::helper_operations, index - RW_OP_ALL_GATHER_NEW)
             : tables::entry(tables::operations, index - RW_OP_SEND);
}

/// 0 for an opaque or unknown type.
constexpr std::size_t dtype_size(rw_dtype dtype) {
  return tables::entry(tables::types, dtype).size;
}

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

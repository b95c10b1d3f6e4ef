#include "support/vocabulary.hpp"

#include <fmt/core.h>

#include <array>

namespace rw {
namespace {

struct TypeFacts {
  const char* name;
  std::size_t size;
};

constexpr std::array<TypeFacts, RW_OPAQUE + 1> types{{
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

template <class Table>
auto entry(const Table& table, std::int64_t index) {
  const auto position = static_cast<std::size_t>(index);
  return position < table.size() ? table[position] : typename Table::value_type{};
}

}  // namespace

const char* dtype_name(rw_dtype dtype) { return entry(types, dtype).name; }

std::size_t dtype_size(rw_dtype dtype) { return entry(types, dtype).size; }

const char* reduce_op_name(rw_reduce_op op) {
  static constexpr std::array names{"sum", "product", "min", "max", "avg", "and", "or", "xor"};
  return entry(names, op);
}

const char* op_name(rw_op_kind kind) {
  static constexpr std::array basic{
      "send",         "recv",           "barrier",          "broadcast",
      "reduce",       "all_reduce",     "gather",           "all_gather",
      "scatter",      "reduce_scatter", "all_to_all",       "gather_v",
      "all_gather_v", "scatter_v",      "reduce_scatter_v", "all_to_all_v"};
  static constexpr std::array helpers{
      "all_gather_v", "all_gather_ragged", "fetch_rows", "broadcast_new", "split", "subgroup"};
  const std::int64_t index = kind;
  return is_helper(kind) ? entry(helpers, index - RW_OP_ALL_GATHER_NEW)
                         : entry(basic, index - RW_OP_SEND);
}

std::string describe(rw_site site) {
  if (site.file == nullptr || *site.file == '\0') return "an unknown line";
  return site.line == 0 ? site.file : fmt::format("{}:{}", site.file, site.line);
}

}  // namespace rw

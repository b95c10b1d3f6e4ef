#include "calls.hpp"

#include <algorithm>
#include <array>
#include <numeric>
#include <span>

namespace test {
namespace {

constexpr std::uint64_t guard_elements = 67;

std::uint64_t mix(std::uint64_t a, std::uint64_t b) {
  const std::uint64_t value = (a ^ a >> 29) * 0x9E3779B97F4A7C15 + b * 0xD1342543DE82EF95 + 1;
  return (value ^ value >> 32) * 0xAF251AF3B0F025B5 >> 1 ^ value << 17;
}

bool is_any_of(rw_op_kind kind, std::initializer_list<rw_op_kind> kinds) {
  return std::find(kinds.begin(), kinds.end(), kind) != kinds.end();
}

bool has_input_parts(rw_op_kind kind) {
  return is_any_of(kind, {RW_OP_SCATTER, RW_OP_SCATTER_V, RW_OP_REDUCE_SCATTER,
                          RW_OP_REDUCE_SCATTER_V, RW_OP_ALL_TO_ALL, RW_OP_ALL_TO_ALL_V});
}

bool has_output_parts(rw_op_kind kind) {
  return is_any_of(kind, {RW_OP_GATHER, RW_OP_GATHER_V, RW_OP_ALL_GATHER, RW_OP_ALL_GATHER_V,
                          RW_OP_ALL_TO_ALL, RW_OP_ALL_TO_ALL_V});
}

// The elements that go from one rank to another. A quarter of the uneven parts are empty.
std::uint64_t count_between(const Call& call, int from, int to) {
  if (call.kind < RW_OP_GATHER_V) return call.count;
  if (!has_input_parts(call.kind)) to = 0;
  if (!has_output_parts(call.kind)) from = 0;
  // All to all in place differs by whether each part is as long as its replacement.
  if (call.seed % 2 == 0 && from > to) std::swap(from, to);
  const std::uint64_t random = mix(mix(call.seed, from), to);
  return random % 4 == 0 ? 0 : call.count - random / 4 % (call.count / 2 + 1);
}

// Floats keep a random sign and fraction, and lie between 2^-3 and 2.
std::uint64_t as_values(std::uint64_t bits, rw_dtype dtype) {
  switch (dtype) {
    case RW_FLOAT16:
      return (bits & 0x8FFF8FFF8FFF8FFF) | 0x3000300030003000;
    case RW_BFLOAT16:
      return (bits & 0x81FF81FF81FF81FF) | 0x3E003E003E003E00;
    case RW_FLOAT32:
      return (bits & 0x81FFFFFF81FFFFFF) | 0x3E0000003E000000;
    case RW_FLOAT64:
      return (bits & 0x803FFFFFFFFFFFFF) | 0x3FC0000000000000;
    default:
      return bits;
  }
}

std::vector<Call> draw(int ranks, const std::vector<std::uint64_t>& part_bytes,
                       std::span<const rw_op_kind> kinds, std::span<const rw_dtype> dtypes,
                       std::span<const rw_reduce_op> reductions) {
  std::vector<Call> calls;
  for (const std::uint64_t bytes : part_bytes) {
    for (const rw_op_kind kind : kinds) {
      const std::uint64_t seed = mix(mix(bytes, kind), mix(ranks, calls.size()));
      const rw_dtype dtype = dtypes[mix(seed, 1) % dtypes.size()];
      calls.push_back({kind, dtype, reductions[mix(seed, 2) % reductions.size()],
                       (bytes + rw_dtype_size(dtype) - 1) / rw_dtype_size(dtype),
                       static_cast<int>(mix(seed, 3) % ranks), seed});
    }
  }
  return calls;
}

}  // namespace

std::string Call::describe() const {
  return "kind " + std::to_string(kind) + ", " + std::to_string(count) + " x " +
         rw_dtype_name(dtype) + ", reduction " + std::to_string(reduction) + ", root " +
         std::to_string(root) + ", seed " + std::to_string(seed);
}

std::vector<Call> every_kind(int ranks, const std::vector<std::uint64_t>& part_bytes) {
  std::array<rw_op_kind, RW_OP_ALL_TO_ALL_V - RW_OP_BARRIER> kinds{};
  std::iota(kinds.begin(), kinds.end(), RW_OP_BARRIER + 1);
  return draw(ranks, part_bytes, kinds, std::array<rw_dtype, 3>{RW_UINT8, RW_INT32, RW_UINT64},
              std::array<rw_reduce_op, 3>{RW_SUM, RW_XOR, RW_AVG});
}

std::vector<Call> float_reductions(int ranks, const std::vector<std::uint64_t>& part_bytes) {
  return draw(ranks, part_bytes,
              std::array<rw_op_kind, 4>{RW_OP_REDUCE, RW_OP_ALL_REDUCE, RW_OP_REDUCE_SCATTER,
                                        RW_OP_REDUCE_SCATTER_V},
              std::array<rw_dtype, 4>{RW_FLOAT16, RW_BFLOAT16, RW_FLOAT32, RW_FLOAT64},
              std::array<rw_reduce_op, 3>{RW_SUM, RW_PRODUCT, RW_AVG});
}

Part::Part(const Call& call, int rank, int ranks) {
  op_.struct_size = sizeof op_;
  op_.kind = call.kind;
  op_.peer = call.root;
  op_.reduce = call.reduction;
  op_.input.dtype = op_.output.dtype = call.dtype;
  count_elements(call, rank, ranks);
  place_buffers(call, rank);
}

void Part::count_elements(const Call& call, int rank, int ranks) {
  for (int peer = 0; peer < ranks; ++peer) {
    if (has_input_parts(call.kind)) input_counts_.push_back(count_between(call, rank, peer));
    if (has_output_parts(call.kind)) output_counts_.push_back(count_between(call, peer, rank));
  }
  const auto total = [&](const std::vector<std::uint64_t>& counts) {
    return counts.empty() ? count_between(call, rank, rank)
                          : std::reduce(counts.begin(), counts.end());
  };
  op_.input.count = total(input_counts_);
  op_.output.count = total(output_counts_);
  op_.input_counts = input_counts_.data();
  op_.output_counts = output_counts_.data();
  op_.part_count = ranks;
}

void Part::place_buffers(const Call& call, int rank) {
  const auto before_own = [&](const std::vector<std::uint64_t>& counts) {
    return counts.empty() ? 0 : std::reduce(counts.begin(), counts.begin() + rank);
  };
  std::uint64_t input = guard_elements;
  std::uint64_t output = guard_elements;
  if (mix(call.seed, rank) % 2 == 0) {
    output += op_.input.count + guard_elements;
  } else if (input_counts_.empty() || output_counts_.empty()) {
    input += before_own(output_counts_);
    output += before_own(input_counts_);
  }
  const std::uint64_t size = rw_dtype_size(call.dtype);
  const std::uint64_t end = std::max(input + op_.input.count, output + op_.output.count);
  memory_.resize((end + guard_elements) * size / 8);
  const std::uint64_t seed = mix(call.seed, ~rank);
  for (std::uint64_t at = 0; std::uint64_t & word : memory_) {
    word = as_values(mix(seed, at++), call.dtype);
  }
  op_.input.data = reinterpret_cast<char*>(memory_.data()) + input * size;
  op_.output.data = reinterpret_cast<char*>(memory_.data()) + output * size;
}

std::uint64_t Part::fingerprint() const {
  std::uint64_t sum = 0;
  for (std::uint64_t at = 0; const std::uint64_t word : memory_) sum += mix(word, at++);
  return sum;
}

}  // namespace test

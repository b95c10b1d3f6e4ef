// What the algorithms, over messages and over shared memory, are told of a call.
#pragma once

#include <algorithm>
#include <array>
#include <cstring>

#include "kernels/reduce.hpp"
#include "support/vocabulary.hpp"

namespace rw {

inline constexpr std::uint64_t kibibyte = 1024;
inline constexpr std::uint64_t mebibyte = 1024 * kibibyte;

/// One rank's view of a collective, or of a step of one, in host memory.
struct Collective {
  rw_op_kind kind = RW_OP_BARRIER;
  int root = 0;
  const std::byte* input = nullptr;
  std::byte* output = nullptr;
  std::uint64_t input_bytes = 0;
  std::uint64_t output_bytes = 0;
  const std::uint64_t* input_counts = nullptr;  // in elements, for the uneven kinds
  const std::uint64_t* output_counts = nullptr;
  std::uint64_t element_size = 1;
  rw_dtype dtype = RW_UINT8;
  rw_reduce_op reduction = RW_SUM;  // RW_AVG adds
  bool in_rank_order = false;       // combine as ((x0 op x1) op x2) ..., as the simulator does

  /// `op` has been validated.
  static Collective of(const rw_op& op) {
    return {.kind = op.kind,
            .root = op.peer,
            .input = bytes_of(op.input),
            .output = bytes_of(op.output),
            .input_bytes = size_in_bytes(op.input),
            .output_bytes = size_in_bytes(op.output),
            .input_counts = op.input_counts,
            .output_counts = op.output_counts,
            .element_size = op.input.element_size,
            .dtype = op.input.dtype,
            .reduction = op.reduce};
  }

  /// Another kind of call on `bytes` of the same elements.
  [[nodiscard]] Collective as(rw_op_kind other, const std::byte* from, std::byte* to,
                              std::uint64_t bytes, int other_root = 0) const {
    return {other,   other_root, from,         to,    bytes,     bytes,
            nullptr, nullptr,    element_size, dtype, reduction, in_rank_order};
  }

  /// How many elements that can be reduced, whose size is a power of two, `bytes` hold.
  [[nodiscard]] std::uint64_t elements_in(std::uint64_t bytes) const {
    return bytes >> __builtin_ctzll(element_size);
  }

  void combine(std::byte* out, const std::byte* a, const std::byte* b, std::uint64_t bytes) const {
    reduce(dtype, reduction, out, a, b, elements_in(bytes));
  }

  /// Combines `operand(0)` to `operand(count - 1)`, at least two, in that order. `out` may be one.
  template <class Operand>
  void fold(std::byte* out, std::uint64_t bytes, int count, Operand operand) const {
    if (count == 2) return combine(out, operand(0), operand(1), bytes);
    fold_in_pieces(out, bytes, count, operand);
  }

  template <class Operand>
  [[gnu::noinline]] void fold_in_pieces(std::byte* out, std::uint64_t bytes, int count,
                                        Operand operand) const {
    alignas(64) std::array<std::byte, 4 * kibibyte> partial;
    for (std::uint64_t at = 0; at < bytes; at += partial.size()) {
      const std::uint64_t length = std::min<std::uint64_t>(partial.size(), bytes - at);
      const std::byte* so_far = operand(0) + at;
      for (int next = 1; next < count; ++next, so_far = partial.data()) {
        combine(next + 1 == count ? out + at : partial.data(), so_far, operand(next) + at, length);
      }
    }
  }
};

/// How much of `total` lies in the stretch of at most `most` that begins `at`.
constexpr std::uint64_t stretch(std::uint64_t total, std::uint64_t at, std::uint64_t most) {
  return at < total ? std::min(total - at, most) : 0;
}

constexpr std::uint64_t divide_up(std::uint64_t total, std::uint64_t unit) {
  return (total + unit - 1) / unit;
}

/// Each of `parts` shares of `bytes`, in whole cache lines, and so in whole elements.
constexpr std::uint64_t share_of(std::uint64_t bytes, int parts) {
  return bytes / static_cast<std::uint64_t>(parts) / 64 * 64;
}

/// Does nothing if the bytes are already in place.
inline void place(void* to, const void* from, std::uint64_t bytes) {
  if (bytes > 0 && to != from) std::memcpy(to, from, bytes);
}

}  // namespace rw

// The suite's inputs and its reference. Nothing here is shared with the library's kernels.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "rankwise/buffer.hpp"

namespace rw::conform {

using Bytes = std::vector<std::uint8_t>;
using rankwise::DType;
using rankwise::ReduceOp;

struct Type {
  enum Family : std::uint8_t { boolean, signed_integer, unsigned_integer, real, moved_only };

  DType dtype;
  Family family;
  std::size_t size;
  int fraction_bits = 0;  // of a real

  [[nodiscard]] bool reduces_with(ReduceOp op) const;
  [[nodiscard]] rankwise::Buffer view(Bytes& bytes) const;

  /// Whether two elements have the same bits, or are both NaN.
  [[nodiscard]] bool same(const std::uint8_t* a, const std::uint8_t* b) const;
  [[nodiscard]] std::string describe(const std::uint8_t* element) const;
};

std::span<const Type> all_types();
const Type& type_of(DType dtype);
std::span<const ReduceOp> all_reductions();

/// With more, sums of small integers would not be exact in bfloat16.
inline constexpr int most_suite_ranks = 64;

/// An endless sequence of elements for each rank, which any rank can compute. With a reduction,
/// they are chosen so that its result is exact in any order.
struct Values {
  /// Stands for a rank, and gives all ranks' elements reduced.
  static constexpr int combined = -1;

  Type type;
  std::optional<ReduceOp> reduction;
  int ranks;
  std::uint64_t seed;
  bool with_nan = true;  // among the inputs of min and max

  /// Fills `bytes` with `rank`'s sequence, from its element `first` on.
  void write(std::span<std::uint8_t> bytes, int rank, std::uint64_t first) const;
  void append(Bytes& bytes, int rank, std::uint64_t first, std::uint64_t count) const;
  [[nodiscard]] Bytes of(int rank, std::uint64_t first, std::uint64_t count) const;
};

}  // namespace rw::conform

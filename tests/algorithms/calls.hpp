// Seeded collectives of every kind, whose outputs can be compared between backends.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "rankwise/rankwise.h"

namespace test {

/// What all ranks know of a call.
struct Call {
  rw_op_kind kind = RW_OP_ALL_REDUCE;
  rw_dtype dtype = RW_INT32;
  rw_reduce_op reduction = RW_SUM;
  std::uint64_t count = 0;  // of a part; uneven parts have up to this many
  int root = 0;
  std::uint64_t seed = 0;  // decides the values, the uneven counts and which ranks work in place

  [[nodiscard]] std::string describe() const;
};

/// Each kind that has data, on integers, with a part of about each of `part_bytes`.
std::vector<Call> every_kind(int ranks, const std::vector<std::uint64_t>& part_bytes);

/// The same for each kind that reduces, on floats whose sums and products depend on the order.
std::vector<Call> float_reductions(int ranks, const std::vector<std::uint64_t>& part_bytes);

/// One rank's buffers and descriptor for a call.
class Part {
 public:
  Part(const Call& call, int rank, int ranks);
  Part(const Part&) = delete;
  Part& operator=(const Part&) = delete;

  [[nodiscard]] const rw_op& op() const { return op_; }

  /// A hash of the buffers and of the guard bytes around them.
  [[nodiscard]] std::uint64_t fingerprint() const;

 private:
  void count_elements(const Call& call, int rank, int ranks);
  void place_buffers(const Call& call, int rank);

  rw_op op_{};
  std::vector<std::uint64_t> input_counts_;
  std::vector<std::uint64_t> output_counts_;
  std::vector<std::uint64_t> memory_;
};

}  // namespace test

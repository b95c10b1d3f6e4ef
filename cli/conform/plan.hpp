// What each operation must do, stated apart from how any backend does it.
#pragma once

#include <cstdint>
#include <vector>

#include "rankwise/types.h"

namespace rw::conform {

/// One call, as all ranks see it.
struct Call {
  rw_op_kind kind;  // RW_OP_SEND is a ring of sends and recvs
  int ranks;
  int root;             // in a ring, how far ahead the receiver is
  std::uint64_t count;  // of a part; the uneven forms vary it and leave some parts empty
  int variant;          // chooses which
};

/// A run of some rank's input, or of all inputs reduced (`Values::combined`).
struct Piece {
  int rank;
  std::uint64_t first;
  std::uint64_t count;
};

/// One rank's side of a call.
struct Plan {
  std::uint64_t input_count = 0;
  std::vector<Piece> output{};
  bool has_output = true;
  std::vector<std::uint64_t> input_counts{};
  std::vector<std::uint64_t> output_counts{};
  // Where each starts in the buffer that they share when in place.
  std::uint64_t input_offset = 0;
  std::uint64_t output_offset = 0;

  [[nodiscard]] std::uint64_t output_count() const;
};

Plan plan_for(const Call& call, int rank);

}  // namespace rw::conform

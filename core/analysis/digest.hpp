#pragma once

#include <cstdint>
#include <span>

#include "analysis/call.hpp"

namespace rw {

/// A call in a fixed size, so that ranks can compare theirs cheaply and whatever they called. Only
/// when digests disagree do they need the calls themselves.
struct Digest {
  std::uint64_t required = 0;  // equal on all ranks
  std::uint64_t shape = 0;     // equal where it is not 0
  std::uint64_t label = 0;     // likewise
  std::uint64_t balance = 0;   // what it sends less what it expects, hashed; sums to 0
};

Digest digest_of(const Call& call, int rank);

bool digests_agree(std::span<const Digest> digests);

}  // namespace rw

#pragma once

#include <cstdint>

#include "rankwise/types.h"

namespace rw {

/// A call in a fixed size, so that ranks can compare theirs cheaply and whatever they called. Only
/// when digests disagree do they need the calls themselves.
struct Digest {
  std::uint64_t required = 0;  // equal on all ranks
  std::uint64_t shape = 0;     // equal where it is not 0
  std::uint64_t label = 0;     // likewise
  std::uint64_t balance = 0;   // what it sends less what it expects, hashed; sums to 0

  /// Makes this stand for `other`'s ranks too, in any order. False if the two conflict.
  [[nodiscard]] bool merge(const Digest& other) {
    const auto adopt = [](std::uint64_t& seen, std::uint64_t value) {
      if (seen == 0) seen = value;
      return value == 0 || value == seen;
    };
    balance += other.balance;
    return required == other.required && adopt(shape, other.shape) && adopt(label, other.label);
  }

  /// For one that has merged every rank's without a conflict: whether they all agree.
  [[nodiscard]] bool is_balanced() const { return balance == 0; }
};

/// `op` has been validated.
Digest digest_of(const rw_op& op, int rank);

/// Only what ranks must share to stay in step: the kind, the root and the lengths.
Digest outline_of(const rw_op& op, int rank);

}  // namespace rw

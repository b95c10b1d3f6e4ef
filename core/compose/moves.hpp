// The collectives that only move bytes, on teams of two or more. Their arguments outlive them.
#pragma once

#include "compose/team.hpp"

namespace rw {

Task broadcast(const Team& team, const Collective& call);

/// Only the root reads `parts`.
Task scatter(const Team& team, const Collective& call, const Cuts& parts);
Task gather(const Team& team, const Collective& call, const Cuts& parts);

/// Fills the parts of `output`. This rank's is `own`, which may already be in place.
Task all_gather(const Team& team, const std::byte* own, std::byte* output, const Cuts& parts);

Task all_to_all(const Team& team, const Collective& call, const Cuts& sent, const Cuts& wanted);

}  // namespace rw

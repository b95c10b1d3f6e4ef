#pragma once

#include "compose/compose.hpp"

namespace rw {

Task dissemination_barrier(const Composition& call);
Task tree_broadcast(const Composition& call);
Task direct_scatter(const Composition& call);
Task direct_all_to_all(const Composition& call);

/// Collects each rank's `own` bytes in the parts of the root's output.
Task direct_gather(const Composition& call, const std::byte* own, std::uint64_t bytes);

/// Fills the output's other parts. This rank's is `own`, which may already be in place.
Task ring_all_gather(const Composition& call, const std::byte* own);

}  // namespace rw

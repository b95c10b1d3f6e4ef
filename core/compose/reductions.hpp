#pragma once

#include "compose/compose.hpp"

namespace rw {

/// Combines every rank's part for this rank into `result`, which may be that part of the input.
Task pairwise_reduce_scatter(const Composition& call, std::byte* result);

/// Each element is reduced on one rank and copied from there, so all ranks get the same bits.
Task scattered_all_reduce(const Composition& call);
Task scattered_reduce(const Composition& call);

}  // namespace rw

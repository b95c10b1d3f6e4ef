// The collectives that combine elements, on teams of two or more. Their arguments outlive them.
// Whatever the algorithm, all ranks get the same bits.
#pragma once

#include "compose/team.hpp"

namespace rw {

/// Combines every rank's part for this rank into the output, which may be that part of the input.
Task reduce_scatter(const Team& team, const Collective& call, const Cuts& parts);

Task all_reduce(const Team& team, const Collective& call);
Task reduce_to_root(const Team& team, const Collective& call);

}  // namespace rw

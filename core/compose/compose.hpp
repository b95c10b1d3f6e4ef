// Collectives built from send and recv, each by the algorithm that suits its size and its ranks.
#pragma once

#include "compose/team.hpp"

namespace rw {

/// For any kind but a barrier. In an all_to_all in place, each part is as long as its replacement.
Task compose(const Team& team, Collective call);

}  // namespace rw

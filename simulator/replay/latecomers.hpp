// Ranks that others wait for, and that may yet have come.
#pragma once

#include "replay/player.hpp"

namespace rw::replay {

/// For a replay that has proved no hang. `is_waiting` says which processes are blocked themselves.
/// The findings are warnings, unless the others have given the call up.
std::vector<Finding> find_latecomers(const Player& player, const Recording& recording,
                                     const std::vector<bool>& is_waiting);

/// The rank at its last recorded call.
Finding::Call last_seen(const Trace& trace);

}  // namespace rw::replay

// The end of a replay: who had left, who was blocked, and what that proves.
#pragma once

#include "replay/player.hpp"

namespace rw::replay {

/// For a player that has played. The report is of the engine, with the recording's own words added.
sim::Report judge(Player& player, const Recording& recording);

}  // namespace rw::replay

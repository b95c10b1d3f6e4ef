// What the users of a history rely on without looking, wherever it came from.
#pragma once

#include "record/history.hpp"

namespace rw::record {

/// Each looks at one part, given the parts of `history` that come before it.
bool has_sound_identity(const History& history);
bool is_sound(const Member& member, const History& history);
bool is_sound(const Event& event, const History& history);
bool is_sound(const Wait& wait, const History& history);
bool is_sound(const Ending& ending);

/// The part that is out of range, such as "a group", or null.
const char* unsound_part(const History& history);

}  // namespace rw::record

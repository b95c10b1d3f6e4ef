// A rank's extra collective may happen to fit the others' next one, so that the trouble shows only
// later and at an innocent line. Findings therefore show where the ranks' lines last differed.
#pragma once

#include "engine/state.hpp"

namespace rw::sim {

/// For a collective on which all ranks agree.
void note_crossing(const Meeting& meeting);

void show_crossing(const Group& group, Finding& finding);

}  // namespace rw::sim

// Sends and broadcast roots that a real backend may let end before their peers have come.
#pragma once

#include "engine/engine.hpp"

namespace rw::sim {

/// Whether a plain run ends it without its peers.
bool is_buffered_as_a_rule(const Op& op);

/// The operations that are waiting for their peers now, and that their backend has room to buffer.
std::vector<Op*> find_bufferable(const std::vector<Process>& processes);

/// Adds a note to each of the hangs that buffering would let the ranks get past.
void note_buffering(std::vector<Finding>& hangs, const std::vector<Process>& processes,
                    const MayRun& may_run);

}  // namespace rw::sim

#pragma once

#include "engine/hang_graph.hpp"

namespace rw::sim {

/// A finding for each cause of the hangs in `graph`.
std::vector<Finding> explain_hangs(const HangGraph& graph, const std::vector<Process>& processes);

/// A finding if the meeting is of a buffered send whose receiver has gone.
std::optional<Finding> explain_unreceived(const Meeting& meeting);

/// The process's ranks at its last call, with `state` as what they are doing.
Finding::Call last_seen(const Process& process, const char* state);

/// What each process is doing.
std::vector<Finding::Call> whereabouts(const std::vector<Process>& processes);

}  // namespace rw::sim

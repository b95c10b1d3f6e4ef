#pragma once

#include "launch/layout.hpp"
#include "platform/supervisor.hpp"
#include "process/channel.hpp"
#include "process/host.hpp"

namespace rw::sim {

/// The processes to start, each with the variables that bring it under the simulator. With
/// `fork_servers`, those fork them.
std::vector<ChildSpec> describe_children(const ProgramRun& run,
                                         const std::vector<ProcessSlot>& layout,
                                         const Listener& listener, const Filling& filling,
                                         std::span<const int> fork_servers);

}  // namespace rw::sim

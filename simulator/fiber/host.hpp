#pragma once

#include "launch/layout.hpp"
#include "repeat/trial.hpp"
#include "search/search.hpp"

namespace rw::sim {

using Program = std::function<void(const rankwise::Config&)>;

/// One run on the calling thread. Threads may call it at once.
Outcome run_fibers(const rankwise::sim::Options& options, const std::vector<ProcessSlot>& layout,
                   const Program& program, const Trial& trial);

}  // namespace rw::sim

// The run-twice check, for any host.
#pragma once

#include <functional>

#include "repeat/trial.hpp"
#include "search/search.hpp"

namespace rw::sim {

/// Runs the program once, or with `options.run_twice` several times in turn: again as it was, and
/// with other contents in fresh memory. Gives the first run, with what the others showed in its
/// report. `schedule` may be null.
Outcome run_and_repeat(const rankwise::sim::Options& options, const Schedule* schedule,
                       const std::function<Outcome(const Trial&)>& run);

}  // namespace rw::sim

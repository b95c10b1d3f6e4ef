#pragma once

#include "faults/sweep.hpp"
#include "process/host.hpp"

namespace rw::sim {

/// Runs a whole program as often as its options ask, and shows the output of the one run that it
/// reports. The report's `replay` is left to the caller. Throws a `Failure` for wrong usage or
/// set-up.
Swept run_campaign(const ProgramRun& program);

}  // namespace rw::sim

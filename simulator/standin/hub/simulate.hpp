#pragma once

#include "process/host.hpp"

namespace rw::standin {

/// As `sim::run_program`, for a program that calls NCCL and the CUDA runtime.
rankwise::sim::Report simulate(const sim::ProgramRun& run);

}  // namespace rw::standin

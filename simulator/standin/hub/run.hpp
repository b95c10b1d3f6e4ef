#pragma once

#include "launch/run.hpp"

namespace rw::standin {

/// As `rw::run_job`, with the stand-ins in place of NCCL and the CUDA runtime. They behave as the
/// real ones would: time is real, and a mistake gives an error code, wrong data or a hang.
int run_job(JobSpec job);

}  // namespace rw::standin

#pragma once

namespace rw::sim {

/// Takes this place in a job, instead of the one that the launcher's variables give. In a program
/// that starts its own ranks, each call begins another job. A claim that is refused ends the run.
void claim_place(int rank, int world_size);

}  // namespace rw::sim

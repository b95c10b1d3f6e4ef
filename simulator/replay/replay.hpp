// Diagnoses a recorded job with the simulator's engine. docs/replay.md says what can be proved.
#pragma once

#include <optional>
#include <string>

#include "rankwise/sim.hpp"
#include "replay/recording.hpp"

namespace rw::replay {

/// Of the options, `keep_going`, `allow` and `timeline` count. Throws if a waiver is malformed.
rankwise::sim::Report replay(Recording recording, const rankwise::sim::Options& options);

/// Reads Rankwise's records, of `job` or else of the latest job, or else PyTorch's dumps. Throws if
/// the folder cannot be listed, or has no file that is meant as either.
Recording read_recording(const std::string& folder, std::optional<std::uint64_t> job = {});

}  // namespace rw::replay

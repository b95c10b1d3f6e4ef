// A schedule as text, such as "v1-3f2a91c07e5b-08c1d2e3f4-5a6b7c8d9e.2". After the version come
// fingerprints of the options and of the program, a checksum, and then each pinned choice with its
// answer, unless that is 1.
#pragma once

#include <string>

#include "engine/schedule.hpp"
#include "rankwise/sim.hpp"

namespace rw::sim {

std::string write_schedule(const rankwise::sim::Options& options, std::uint32_t program,
                           const std::vector<Pin>& pins);

/// Of `options.schedule`. Throws a `Failure` if it is malformed, or was made with other options.
Schedule read_schedule(const rankwise::sim::Options& options);

[[noreturn]] void refuse_schedule(const rankwise::sim::Options& options, const std::string& reason);

}  // namespace rw::sim

#pragma once

#include <span>
#include <vector>

#include "dispatch/comm.hpp"

namespace rw {

/// Aborts `comms`, which are this process's ranks of one group, and opens for each its place in a
/// group of the members that are left.
std::vector<Comm::Handle> shrink(std::span<Comm* const> comms, rw_site site);

}  // namespace rw

#pragma once

#include "conform.hpp"

namespace rw::conform {

/// Throws, with the reason, if no rank could open the backend.
void check_can_start(const Subject& subject);

/// Runs `command` once for each rank, and returns an exit status.
int launch(const Subject& subject, int ranks, const std::vector<std::string>& command);

}  // namespace rw::conform

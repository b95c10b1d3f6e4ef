#pragma once

#include <gloo/context.h>

#include <chrono>
#include <memory>

#include "network.hpp"
#include "rankwise/plugin.h"

namespace rw::gloo_backend {

using Deadline = std::chrono::steady_clock::time_point;

/// At least a millisecond, since Gloo takes zero for no limit.
std::chrono::milliseconds time_until(Deadline deadline);

/// Connects this rank to every other member, exchanging addresses through the group's store.
std::shared_ptr<gloo::Context> connect(const rw_group_info& info, const Network& network,
                                       Deadline deadline);

}  // namespace rw::gloo_backend

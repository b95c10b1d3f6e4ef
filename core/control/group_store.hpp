#pragma once

#include <functional>
#include <memory>

#include "control/peers.hpp"
#include "rankwise/store.hpp"

namespace rw::control {

class Session;

/// A store for one group, kept by the process of its first member and reached over the links.
/// `check` is called during waits, must not block, and may throw to end them.
std::shared_ptr<rankwise::Store> group_store(Session& session, const GroupIdentity& group,
                                             std::function<void()> check);

}  // namespace rw::control

#pragma once

#include <memory>

#include "group.hpp"

namespace rw::gloo_backend {

/// Connects a group on a thread of its own. Nothing can interrupt Gloo's wait for a connection, so
/// if the core gives up on the group, this throws and leaves that thread to time out.
std::unique_ptr<Group> open_group(const rw_group_info& info);

}  // namespace rw::gloo_backend

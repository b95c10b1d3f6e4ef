#pragma once

#include <ucp/api/ucp.h>

#include <memory>
#include <string>

namespace rw::ucx_backend {

using Context = std::shared_ptr<ucp_context>;

inline constexpr const char* transport_remedy =
    "unset UCX_TLS and UCX_NET_DEVICES, or let them name a transport that the ranks have in "
    "common (`ucx_info -d` lists them)";

/// UCX's state for the groups of this process that use one network interface, or any if it is
/// empty.
Context context_on(const std::string& interface);

}  // namespace rw::ucx_backend

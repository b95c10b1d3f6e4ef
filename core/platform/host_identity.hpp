#pragma once

#include <string>

namespace rw {

std::string host_name();

/// Equal for two processes only if they can reach each other over loopback.
std::string host_identity();

}  // namespace rw

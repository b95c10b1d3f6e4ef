#pragma once

#include <string>

namespace rw {

/// Equal for two processes only if they can reach each other over loopback.
std::string host_identity();

}  // namespace rw

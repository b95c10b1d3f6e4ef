#pragma once

#include <cstddef>

namespace test {

/// More than UCX's queues, a socket's buffers or the core's staging memory hold.
inline constexpr std::size_t long_bytes = 16 << 20;

}  // namespace test

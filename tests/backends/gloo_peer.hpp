#pragma once

#include <cstddef>

namespace test {

inline constexpr std::size_t streamed_bytes = 3 << 20;

/// More than a connection's buffers hold.
inline constexpr std::size_t stalling_bytes = 64 << 20;

}  // namespace test

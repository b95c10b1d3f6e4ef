#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

namespace rw {

/// For at least 64 bytes.
void copy_lines(std::byte* to, const std::byte* from, std::uint64_t bytes);

/// Likewise, but writes past the cache where the processor can.
void stream_lines(std::byte* to, const std::byte* from, std::uint64_t bytes);

/// Copies between buffers that do not overlap, and that two cores take turns at. For those,
/// `memcpy` takes up to three times as long, once it turns to the processor's string instructions.
inline void copy_shared(std::byte* to, const std::byte* from, std::uint64_t bytes) {
  if (bytes >= 64) {
    copy_lines(to, from, bytes);
  } else if (bytes >= 8 && bytes <= 16) {
    std::memcpy(to, from, 8);
    std::memcpy(to + bytes - 8, from + bytes - 8, 8);
  } else if (bytes > 0) {
    std::memcpy(to, from, bytes);
  }
}

}  // namespace rw

#pragma once

#include <cstdint>
#include <optional>

namespace rw::standin {

/// What the stand-ins pretend to be.
struct Setup {
  int nccl_version = 0;  // as ncclGetVersion gives it
  std::uint64_t device_bytes = 0;
  std::optional<int> failing_rank;

  /// Throws a `Failure` that names a malformed setting.
  static Setup from_environment();
};

constexpr int nccl_version_code(int major, int minor, int patch) {
  return major * (major <= 2 && minor <= 8 ? 1000 : 10000) + minor * 100 + patch;
}

}  // namespace rw::standin

#pragma once

#include <cstdint>

#include "error.hpp"

namespace rw::ucx_backend {

enum class Exit : std::uint32_t { none, closed, aborted, vanished, too_long, too_short, failed };

/// Why a rank takes no further part. It travels in the rank's farewell, so that every survivor
/// names the same cause. Ranks are those of the job.
struct Cause {
  Exit how = Exit::none;
  std::int32_t rank = 0;
  std::int32_t peer = 0;    // the other end of a transfer that went wrong
  std::int32_t status = 0;  // UCX's, for `failed`
  std::uint64_t sent_bytes = 0;
  std::uint64_t expected_bytes = 0;
};

/// The error that calls on rank `reader` end with.
Error explain(const Cause& cause, int reader);

}  // namespace rw::ucx_backend

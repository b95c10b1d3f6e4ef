#pragma once

#include <cuda_runtime_api.h>
#include <nccl.h>

#include <stdexcept>
#include <string>

#include "rankwise/plugin.h"

namespace rw::nccl_backend {

/// Set once, by the plugin's `init`.
inline const rw_services* services = nullptr;

/// An exception that already has its status and its words for the user.
class Error : public std::runtime_error {
 public:
  Error(rw_status code, const std::string& message) : std::runtime_error(message), status(code) {}

  [[nodiscard]] rw_error* for_core() const { return services->make_error(status, what()); }

  rw_status status;
};

/// `doing` completes the sentence "CUDA failed while ...".
[[gnu::cold]] Error error_from(cudaError_t result, const char* doing);
[[gnu::cold]] Error error_from(ncclResult_t result, const char* doing);

inline void check(cudaError_t result, const char* doing) {
  if (result != cudaSuccess) throw error_from(result, doing);
}

inline void check(ncclResult_t result, const char* doing) {
  if (result != ncclSuccess && result != ncclInProgress) throw error_from(result, doing);
}

/// The exception being handled.
[[gnu::cold]] Error current_error();

/// Runs `body` in an entry of the plugin, which no exception may leave.
template <class Body>
rw_error* guarded(Body&& body) noexcept {
  try {
    body();
    return nullptr;
  } catch (...) {
    return current_error().for_core();
  }
}

/// The core replaces its words by the cause that ended the communicator.
inline Error aborted() { return {RW_ERROR_ABORTED, "the communicator was aborted"}; }

}  // namespace rw::nccl_backend

#pragma once

#include <stdexcept>
#include <string>

#include "rankwise/plugin.h"

namespace rw::ucx_backend {

/// Set once, by the plugin's `init`.
inline const rw_services* services = nullptr;

/// An exception that already has its status and its words for the user.
class Error : public std::runtime_error {
 public:
  Error(rw_status code, const std::string& message) : std::runtime_error(message), status(code) {}

  [[nodiscard]] rw_error* for_core() const { return services->make_error(status, what()); }

  rw_status status;
};

/// Runs `body`, and gives what it throws as the core takes it.
template <class Body>
rw_error* guarded(Body body) noexcept {
  try {
    body();
    return nullptr;
  } catch (const Error& error) {
    return error.for_core();
  } catch (const std::bad_alloc&) {
    return services->make_error(RW_ERROR_OUT_OF_MEMORY, "the UCX plugin ran out of memory");
  } catch (const std::exception& error) {
    return services->make_error(RW_ERROR_BACKEND, error.what());
  }
}

}  // namespace rw::ucx_backend

#pragma once

#include <stdexcept>
#include <string>

#include "rankwise/plugin.h"

namespace rw::gloo_backend {

/// Set once, by the plugin's `init`.
inline const rw_services* services = nullptr;

/// An exception that already has its status and its words for the user.
class Error : public std::runtime_error {
 public:
  Error(rw_status code, const std::string& message) : std::runtime_error(message), status(code) {}

  rw_status status;
};

/// The exception being handled, as the core takes it.
inline rw_error* current_error() noexcept {
  try {
    throw;
  } catch (const Error& error) {
    return services->make_error(error.status, error.what());
  } catch (const std::bad_alloc&) {
    return services->make_error(RW_ERROR_OUT_OF_MEMORY, "Gloo ran out of memory");
  } catch (const std::exception& error) {
    return services->make_error(RW_ERROR_BACKEND, error.what());
  } catch (...) {
    return services->make_error(RW_ERROR_BACKEND, "Gloo threw an exception of unknown type");
  }
}

}  // namespace rw::gloo_backend

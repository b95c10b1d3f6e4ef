#include "support/failure.hpp"

#include <new>

namespace rw {

Failure Failure::reworded(const std::string& message) const {
  Failure copy = *this;
  static_cast<std::runtime_error&>(copy) = std::runtime_error(message);
  return copy;
}

Failure current_failure() {
  try {
    throw;
  } catch (const Failure& failure) {
    return failure;
  } catch (const std::bad_alloc&) {
    return {RW_ERROR_OUT_OF_MEMORY, "out of host memory; use smaller buffers or fewer ranks"};
  } catch (const std::exception& error) {
    return {RW_ERROR_BACKEND, error.what()};
  } catch (...) {
    return {RW_ERROR_BACKEND, "an exception of unknown type"};
  }
}

}  // namespace rw

#pragma once

#include <string>

#include "rankwise/finding.hpp"
#include "support/failure.hpp"

namespace rw {

class Comm;

/// `described` in the form that the rest of the library relies on: element sizes set, and whatever
/// this rank has no use for cleared. Throws, through `refuse`, if it is not a valid call.
rw_op validated(Comm& comm, const rw_op& described);

/// Checks type, count and shape, but not `data`, and sets the element size. `role` names it.
void validate_layout(rw_buffer& buffer, const char* role);

/// The same for a buffer that must hold its elements.
void validate_buffer(rw_buffer& buffer, const char* role);

/// Tells the backend that the call was refused, then throws `reason` with the call's name and line.
[[noreturn]] void refuse(Comm& comm, const rw_op& op, const Failure& reason);

template <class... Args>
[[noreturn]] void invalid(fmt::format_string<Args...> format, Args&&... args) {
  fail(RW_ERROR_INVALID_ARGUMENT, format, std::forward<Args>(args)...);
}

}  // namespace rw

// Where a fiber can be dropped. Inside the C library, the C++ runtime or Rankwise it may hold a
// lock or be halfway through a change, and the test could not go on. These are for signal handlers.
#pragma once

#include <cstdint>

#include "fiber/stack.hpp"

namespace rw::sim {

bool is_safe_point(std::uintptr_t instruction);

enum class Diversion : std::uint8_t {
  made,
  needless,    // a leaf function was called from a safe point
  impossible,  // no caller was found
};

/// Makes the interrupted code, which runs on `stack`, jump to the stack's guard when it next
/// returns to a safe point. That raises SIGSEGV.
Diversion divert_return(const Stack& stack, std::uintptr_t stack_pointer);

}  // namespace rw::sim

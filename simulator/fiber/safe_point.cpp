#include "fiber/safe_point.hpp"

#include <dlfcn.h>
#include <unwind.h>

#include <algorithm>
#include <array>
#include <string_view>

namespace rw::sim {
namespace {

constexpr std::array<std::string_view, 15> delicate_libraries{
    "ld-",         "libasan.",     "libboost_context.", "libc.",
    "libc++",      "libfmt.",      "libgcc_s.",         "libjemalloc.",
    "libpthread.", "librankwise.", "librankwise_sim.",  "libstdc++.",
    "libtcmalloc", "libubsan.",    "linux-vdso."};

struct Caller {
  std::uintptr_t return_address = 0;
  std::uintptr_t stack_pointer = 0;
  int calls_away = 0;  // from the interrupted function; 0 until the walk has left the handler
};

_Unwind_Reason_Code find_caller(_Unwind_Context* frame, void* argument) {
  Caller& caller = *static_cast<Caller*>(argument);
  int was_interrupted = 0;
  const std::uintptr_t address = _Unwind_GetIPInfo(frame, &was_interrupted);
  if (caller.calls_away == 0 && was_interrupted == 0) return _URC_NO_REASON;
  if (caller.calls_away == 0 || address == 0 || !is_safe_point(address)) {
    ++caller.calls_away;
    return _URC_NO_REASON;
  }
  caller.return_address = address;
  caller.stack_pointer = _Unwind_GetCFA(frame);
  return _URC_END_OF_STACK;
}

}  // namespace

bool is_safe_point(std::uintptr_t instruction) {
  Dl_info object{};
  if (dladdr(reinterpret_cast<void*>(instruction), &object) == 0) return true;
  std::string_view name = object.dli_fname;
  name.remove_prefix(name.rfind('/') + 1);
  return std::ranges::none_of(delicate_libraries,
                              [&](std::string_view library) { return name.starts_with(library); });
}

[[gnu::no_sanitize_address]] Diversion divert_return(const Stack& stack,
                                                     std::uintptr_t stack_pointer) {
  Caller caller;
  _Unwind_Backtrace(find_caller, &caller);
  const auto guard = reinterpret_cast<std::uintptr_t>(stack.guard());
  if (stack_pointer < guard || caller.stack_pointer < stack_pointer ||
      caller.stack_pointer > reinterpret_cast<std::uintptr_t>(stack.top())) {
    return Diversion::impossible;
  }
  // On x86-64 it is the first word. On arm64 it is anywhere in the frame, and stale copies may be
  // too.
  auto* const lowest = reinterpret_cast<std::uintptr_t*>(stack_pointer);
  auto* word = reinterpret_cast<std::uintptr_t*>(caller.stack_pointer);
  bool is_found = false;
  while (--word >= lowest) {
    if (*word != caller.return_address) continue;
    *word = guard;
    is_found = true;
  }
  if (is_found) return Diversion::made;
  return caller.calls_away == 1 ? Diversion::needless : Diversion::impossible;
}

}  // namespace rw::sim

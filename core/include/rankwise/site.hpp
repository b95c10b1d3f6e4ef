#pragma once

#include <cstdint>
#include <source_location>

#include "rankwise/types.h"

namespace rankwise {

/// The source line that reports give for a call. Every call takes one last, and fills it in by
/// itself; a wrapper passes on its own caller's, as a `Site` or a `std::source_location`.
struct Site : rw_site {
  /// `file_name` must last until the process ends.
  constexpr Site(const char* file_name, std::uint32_t line_number)
      : rw_site{file_name, line_number} {}

#ifdef __cpp_lib_source_location
  constexpr Site(std::source_location where) : Site(where.file_name(), where.line()) {}
#endif

  // The builtins also work on Clang 14, which lacks std::source_location.
  static constexpr Site here(const char* file_name = __builtin_FILE(),
                             std::uint32_t line_number = __builtin_LINE()) {
    return {file_name, line_number};
  }
};

}  // namespace rankwise

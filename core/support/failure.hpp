#pragma once

#include <fmt/core.h>

#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "rankwise/types.h"

namespace rw {

/// The exception inside the library and the command. It becomes an `rw_error` at a C boundary.
class Failure : public std::runtime_error {
 public:
  Failure(rw_status code, const std::string& message) : std::runtime_error(message), status(code) {}

  /// The same failure in other words.
  [[nodiscard]] Failure reworded(const std::string& message) const;

  rw_status status;
  std::string finding_kind;  // empty unless it carries a finding
  std::string finding_json;
  std::vector<std::int32_t> lost_ranks;  // of the job, whose death led to it
};

template <class... Args>
[[noreturn, gnu::cold, gnu::noinline]] void fail(rw_status status,
                                                 fmt::format_string<Args...> format,
                                                 Args&&... args) {
  throw Failure(status, fmt::format(format, std::forward<Args>(args)...));
}

/// The exception being handled, as a `Failure`.
Failure current_failure();

}  // namespace rw

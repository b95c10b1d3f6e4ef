#pragma once

#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "rankwise/finding.hpp"
#include "rankwise/rankwise.h"

namespace rankwise {

/// The communicator stays usable after the first four; see `rw_status`.
enum class Status : rw_status {
  invalid_argument = RW_ERROR_INVALID_ARGUMENT,
  unsupported = RW_ERROR_UNSUPPORTED,
  mismatch = RW_ERROR_MISMATCH,
  out_of_memory = RW_ERROR_OUT_OF_MEMORY,
  setup = RW_ERROR_SETUP,
  timeout = RW_ERROR_TIMEOUT,
  peer_lost = RW_ERROR_PEER_LOST,
  aborted = RW_ERROR_ABORTED,
  backend = RW_ERROR_BACKEND,
};

/// What every function of the C++ API throws.
class RW_EXPORT Error : public std::runtime_error {
 public:
  /// Takes ownership of `error`.
  explicit Error(rw_error* error)
      : std::runtime_error(rw_error_message(error)), error_(error, rw_error_free) {}
  Error(Status status, const std::string& message)
      : Error(rw_error_create(static_cast<rw_status>(status), message.c_str())) {}

  [[nodiscard]] Status status() const { return static_cast<Status>(rw_error_status(error_.get())); }

  [[nodiscard]] std::optional<FindingKind> finding_kind() const {
    const char* name = rw_error_finding_kind(error_.get());
    return name == nullptr ? std::nullopt : parse_finding_kind(name);
  }

  /// The finding as a simulator's JSON report would list it; empty if there is none.
  [[nodiscard]] std::string_view finding_json() const {
    const char* json = rw_error_finding_json(error_.get());
    return json == nullptr ? "" : json;
  }

  /// The ranks of the job whose death is known to have led to this; see `rw_error_lost_ranks`.
  [[nodiscard]] std::vector<int> lost_ranks() const {
    std::size_t count = 0;
    const std::int32_t* first = rw_error_lost_ranks(error_.get(), &count);
    return {first, first + count};
  }

 private:
  std::shared_ptr<rw_error> error_;
};

namespace detail {

inline void check(rw_error* error) {
  if (error != nullptr) throw Error(error);
}

template <auto Release>
struct Releaser {
  template <class T>
  void operator()(T* handle) const {
    Release(handle);
  }
};

}  // namespace detail
}  // namespace rankwise

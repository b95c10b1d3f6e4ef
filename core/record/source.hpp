#pragma once

#include <cstdint>
#include <vector>

#include "record/history.hpp"

namespace rw::record {

/// One rank's recorder, as another thread sees it. None of these holds up a call or a wait.
/// `Comm::recorder()` gives it, and all of a rank's communicators share one.
class Source {
 public:
  /// The events from index `from` on, with every member and wait. A thread that shows as blocked
  /// was so for the whole of the snapshot. With any event come all that were issued before it.
  [[nodiscard]] virtual History snapshot(std::uint64_t from = 0) const = 0;

  /// The indices of the pending events, ascending. It takes microseconds.
  [[nodiscard]] virtual std::vector<std::uint64_t> pending() const = 0;

  /// Has its file, if it has one, sent to the disk soon. A call that fails does this by itself.
  virtual void save_soon() = 0;

 protected:
  ~Source() = default;
};

}  // namespace rw::record

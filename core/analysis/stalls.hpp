// Naming and wording a hang, once a wait graph has found it. The simulator and the watchdog share
// it.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "analysis/crossing.hpp"

namespace rw {

/// A collective, or a send and its recv, that cannot go ahead.
struct Stall {
  struct Party {
    int rank = 0;  // in the job
    std::uint64_t process = 0;
    const Call* call = nullptr;           // null if it has not issued its side
    const Call* behind = nullptr;         // an earlier call of its own that holds this one up
    std::optional<Finding::Call> gone{};  // where it was last seen, if it never will issue it
  };

  const GroupIdentity* group = nullptr;
  const AgreedHistory* history = nullptr;
  const Crossing* crossing = nullptr;
  std::vector<Party> parties{};  // one at least has a call

  [[nodiscard]] const Call& first_call() const;
  [[nodiscard]] std::vector<Finding::Call> issued_rows() const;

  /// Such as `all_reduce #12 in group "world"`, or `a send in group "world"`.
  [[nodiscard]] std::string subject() const;
};

/// A call with its peer and group, and then `state` if that is given.
Finding::Call call_row(const GroupIdentity* group, int rank, const Call& call,
                       const std::string& state = {});

/// A rank at its last call, whose name is null if it has made none. `state` is what it does now.
Finding::Call last_seen(int rank, const char* state, const char* last_call, rw_site last_site);

/// A finding if some of the parties are gone.
std::optional<Finding> explain_absence(const Stall& stall);

/// The deadlock of stalls that wait for each other, and for the calls in `other_rows`.
Finding explain_cycle(std::span<const Stall> stalls, std::vector<Finding::Call> other_rows = {});

/// Names those of `blocked` that the finding does not.
void note_also_blocked(Finding& finding, std::vector<int> blocked);

}  // namespace rw

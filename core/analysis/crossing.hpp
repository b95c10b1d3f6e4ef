#pragma once

#include <span>
#include <vector>

#include "analysis/group.hpp"

namespace rw {

/// A rank's extra collective may happen to fit the others' next one, so that the trouble shows only
/// later and at an innocent line. Findings therefore show where the ranks' lines last differed.
class Crossing {
 public:
  /// For each collective of the user's on which the group agrees. `calls` is indexed by rank, and
  /// null for a rank whose call is not known.
  void note(const GroupIdentity& group, std::span<const Call* const> calls);

  /// The same, for one that all made at one line.
  void note_same_line() {
    if (++agreed_since_ == AgreedHistory().entries.size()) rows_.clear();
  }

  void show(Finding& finding) const;

 private:
  std::vector<Finding::Call> rows_;  // empty unless it is recent
  std::size_t agreed_since_ = 0;
};

}  // namespace rw

// Each rank's recent calls, as a report keeps them for its pictures.
#pragma once

#include <memory>
#include <optional>
#include <unordered_map>
#include <vector>

#include "analysis/group.hpp"

namespace rankwise::sim {

struct Timeline {
  enum class State : std::uint8_t {
    done,
    failed,
    pending,  // it had not ended when the run did
    awaited,  // the same, and a thread was blocked on it
  };

  struct Step {
    rw::Call call;
    std::shared_ptr<const rw::GroupIdentity> group;
    std::uint64_t meeting = 0;  // shared by the calls that matched; 0 if it got to none
    std::uint64_t issued = 0;   // in logical time
    std::uint64_t ended = 0;
    State state = State::pending;
    std::optional<std::size_t> behind;  // the step of this rank that holds it up
  };

  struct Track {
    std::vector<Step> steps;
    std::uint64_t forgotten = 0;
    bool ended = false;
  };

  std::vector<Track> tracks;  // by rank
  /// For a meeting that was not held, the ranks that had not reached it.
  std::unordered_map<std::uint64_t, std::vector<int>> late;
  bool goes_on_after_errors = false;
};

}  // namespace rankwise::sim

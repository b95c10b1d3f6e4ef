#pragma once

#include "watchdog/scene.hpp"

namespace rw::watchdog {

/// Who holds up the overdue calls and where each rank is, for when no fault is proved.
struct Standing {
  std::string text;            // a sentence, and then a line for each place at which ranks are
  bool lacks_ranks = false;    // otherwise all have come, and the backend itself is slow or stuck
  std::uint64_t occasion = 0;  // equal while the same call is held up
  std::uint64_t pattern = 0;   // equal if the same ranks hold up a call at the same lines again
};

/// Nothing if no overdue call is still pending.
std::optional<Standing> find_standing(const Scene& scene);

template <class Archive>
void fields(Archive& archive, Standing& standing) {
  archive(standing.text, standing.lacks_ranks, standing.occasion, standing.pattern);
}

}  // namespace rw::watchdog

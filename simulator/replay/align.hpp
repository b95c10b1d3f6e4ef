// Rings wrap at different places, and records go missing. The engine can take only calls whose
// partners are either all on record or known not to have been made.
#pragma once

#include <unordered_map>

#include "replay/recording.hpp"

namespace rw::replay {

/// What the collectives that are kept from the engine showed, compared as far as they are known.
struct Alignment {
  std::vector<AgreedHistory> agreed;  // for each group, before its first that is fed
  std::vector<Finding> mismatches;    // each group's first
  std::unordered_map<const Step*, std::size_t> mismatch_at;
};

/// Decides which steps are fed, and adds notes on what cannot be compared.
Alignment align(Recording& recording);

}  // namespace rw::replay

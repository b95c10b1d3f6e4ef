#pragma once

#include "replay/recording.hpp"

namespace rw::replay {

/// `histories` have been validated, and are of one job of `size` ranks, ascending and each once.
Recording from_histories(int size, std::vector<record::History> histories);

}  // namespace rw::replay

#pragma once

#include "search/search.hpp"

namespace rw::sim {

/// With these, a calm schedule repeats the run that left `trail`.
std::vector<Pin> pins_of(const Trail& trail);

/// A run that fails in the same way, and in which no pin can be dropped, or else one whose notes
/// say why not. Its `pins_of` are its schedule.
Outcome shrink(Outcome failure, const SearchHost& host);

}  // namespace rw::sim

// The passes that every operation makes over its buffers. Each does two jobs at once.
#pragma once

#include <cstdint>

#include "engine/range.hpp"
#include "rankwise/types.h"

namespace rw::sim {

/// Copies `from`, and says whether it has a word that might be a mark. Almost no buffer has.
bool copy_and_suspect(std::byte* to, Range from, rw_dtype dtype);

/// Overwrites `range` with `values`, and says whether it had been filled with `word`.
bool replace_fill(Range range, std::uint32_t word, const std::byte* values);

}  // namespace rw::sim

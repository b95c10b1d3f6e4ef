#pragma once

#include <vector>

#include "rank/marks.hpp"

namespace rw::sim {

struct Sighting {
  Range range;
  Stamp stamp;
};

/// Finds the marked parts of a buffer that `copy_and_suspect` has singled out, in order.
///
/// One word of pattern proves nothing, since random data has it. So a part counts only if it is
/// 8 bytes long or more, or if the allocation's own stamp or the values around it bear it out.
/// docs/findings.md states the rules. `is_reduced` says that the values are computed with.
std::vector<Sighting> scan(Range buffer, rw_dtype dtype, std::uint64_t element_size,
                           bool is_reduced, const MarkTable& marks);

/// Changes with any change to the bytes, but for a chance of 2^-64.
std::uint64_t checksum(Range range);

}  // namespace rw::sim

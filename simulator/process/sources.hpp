#pragma once

#include "rankwise/report.hpp"

namespace rw::sim {

/// Adds the text of each line that the report points at, where its file can be read.
void quote_sources(rankwise::sim::Report& report);

}  // namespace rw::sim

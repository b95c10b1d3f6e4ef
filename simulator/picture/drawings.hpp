#pragma once

#include <string>

#include "rankwise/report.hpp"

namespace rw::picture {

/// A few lanes around the first error, for a terminal. Empty if they would add nothing.
std::string draw_lanes(const rankwise::sim::Report& report);

/// `summary` is the report's last lines, from its verdict on.
std::string draw_page(const rankwise::sim::Report& report, const std::string& summary);

std::string draw_trace(const rankwise::sim::Report& report);

}  // namespace rw::picture

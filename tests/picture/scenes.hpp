// Programs whose pictures the tests look at.
#pragma once

#include <string_view>

#include "rankwise/sim.hpp"

namespace test {

/// Markup, a terminal escape, a line break, a reversal of the text and malformed UTF-8.
extern const char* const hostile_text;

/// `source` is the file that the scene "hostile" gives as its own.
rankwise::sim::Report run_scene(std::string_view name, int ranks, const char* source = "");

}  // namespace test

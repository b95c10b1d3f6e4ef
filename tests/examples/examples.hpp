#pragma once

#include <algorithm>
#include <string>
#include <string_view>

#include "support/command.hpp"
#include "support/text.hpp"

namespace test {

inline std::string example(const std::string& name) { return built("bin/examples/" + name); }

inline std::vector<std::string> all_examples() {
  return {"broadcast_into_empty",
          "cross_correlation",
          "global_loss",
          "multi_device",
          "ragged_gather",
          "send_ring",
          "uninitialized_accumulator"};
}

inline int lines_saying(const Outcome& outcome, std::string_view part) {
  return static_cast<int>(std::ranges::count_if(
      rw::split(outcome.output, '\n'), [&](const auto& line) { return contains(line, part); }));
}

}  // namespace test

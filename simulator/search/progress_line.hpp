#pragma once

#include <chrono>

#include "search/search.hpp"

namespace rw::sim {

/// Keeps a line on standard error up to date, if that is a terminal, from a second after its start.
class ProgressLine {
 public:
  explicit ProgressLine(std::uint64_t most_schedules);

  void operator()(const Progress& progress);

 private:
  using Clock = std::chrono::steady_clock;

  std::uint64_t most_schedules_;
  bool is_terminal_;
  bool is_showing_ = false;
  Clock::time_point due_ = Clock::now() + std::chrono::seconds(1);
};

}  // namespace rw::sim

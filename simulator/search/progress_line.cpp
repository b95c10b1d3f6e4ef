#include "search/progress_line.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>

#include "support/text.hpp"

namespace rw::sim {

ProgressLine::ProgressLine(std::uint64_t most_schedules)
    : most_schedules_(most_schedules),
      is_terminal_(isatty(STDERR_FILENO) == 1 && or_empty(std::getenv("TERM")) != "dumb") {}

void ProgressLine::operator()(const Progress& progress) {
  const bool is_done = progress.stage == Progress::Stage::done;
  if (!is_terminal_ || (is_done ? !is_showing_ : Clock::now() < due_)) return;
  due_ = Clock::now() + std::chrono::milliseconds(100);
  is_showing_ = !is_done;
  std::string line = "\r\x1b[K";
  if (progress.stage == Progress::Stage::searching) {
    line += fmt::format("exploring: {} of {} schedules", progress.runs, most_schedules_);
  } else if (!is_done) {
    line += fmt::format("shrinking a failure: run {}", progress.runs);
  }
  std::fputs(line.c_str(), stderr);
}

}  // namespace rw::sim

#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "rankwise/sim.hpp"

namespace rw::sim {

struct ProgramRun {
  rankwise::sim::Options options;  // `ranks` is what -n gave, or 0
  std::vector<std::string> command;
  bool is_python = false;  // the command starts an interpreter itself
  std::optional<std::chrono::nanoseconds> timeout;
};

/// Runs a whole program, its ranks as processes, and relays their output. The report's `replay` is
/// left to the caller. Throws a `Failure` for wrong usage or set-up.
rankwise::sim::Report run_program(const ProgramRun& run);

}  // namespace rw::sim

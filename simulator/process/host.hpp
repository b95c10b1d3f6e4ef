#pragma once

#include <atomic>
#include <chrono>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "platform/supervisor.hpp"
#include "repeat/trial.hpp"
#include "search/search.hpp"

namespace rw::sim {

struct ProgramRun {
  rankwise::sim::Options options;  // `ranks` is what -n gave, or 0
  std::vector<std::string> command;
  bool is_python = false;  // the command starts an interpreter itself
  std::optional<std::chrono::nanoseconds> timeout;
};

/// What a run needs if it is one of several in this process.
struct Company {
  Backstage backstage;
  std::span<const int> fork_servers;             // as `WarmPythons` has them; may be empty
  const std::atomic<int>& signal;                // the run ends once this is not 0
  std::optional<std::chrono::seconds> patience;  // stands in for a timeout that was not given
};

/// Runs a whole program, its ranks as processes, and relays their output. The report's `replay` is
/// left to the caller. Throws a `Failure` for wrong usage or set-up.
Outcome run_program(const ProgramRun& run, const Trial& trial = {},
                    const Company* company = nullptr);

}  // namespace rw::sim

// What `Options::faults` asks of a host beyond one run: a sweep, and that every fault struck.
#pragma once

#include <functional>

#include "search/search.hpp"

namespace rw::sim {

struct SweepHost {
  /// One run, or one search on this many threads, of options whose faults have no wildcard. A sweep
  /// calls it from `workers` threads at once.
  std::function<Outcome(const rankwise::sim::Options&, int threads)> run;
  int workers = 1;
  /// Gets how many faults a sweep has tried, and about how many it will.
  std::function<void(std::uint64_t tried, std::uint64_t most)> progress{};
};

struct Swept {
  Outcome outcome;
  std::vector<std::string> faults;  // those that repeat it
};

/// Throws a `Failure` for a fault that is malformed, or that names a rank from `ranks` on.
bool wants_sweep(const rankwise::sim::Options& options, int ranks);

/// Runs the program with its faults, trying each that a wildcard stands for up to the first that it
/// does not survive. The result does not depend on `workers` or on timing.
Swept run_with_faults(const rankwise::sim::Options& options, const SweepHost& host);

}  // namespace rw::sim

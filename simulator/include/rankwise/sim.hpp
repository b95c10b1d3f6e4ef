// The simulator inside a test: every rank is a fiber of the calling thread.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <ostream>
#include <span>
#include <string>
#include <vector>

#include "rankwise/rankwise.hpp"
#include "rankwise/report.hpp"

namespace rankwise::sim {

struct Options {
  int ranks = 0;               ///< by default one for each of `devices`, or else 4
  std::vector<int> devices{};  ///< nodes by their device counts; by default one node
  Model model = Model::nccl;
  std::uint64_t seed = 0;     ///< decides what `test` and `wait_any` answer, and seeds a search
  std::uint64_t explore = 0;  ///< if set, try up to this many schedules and stop at a failure
  Strategy strategy = Strategy::random;
  std::string schedule{};             ///< run this one, as `Report::schedule` gave it
  std::vector<std::string> faults{};  ///< to inject, such as "crash:1@3"; see docs/faults.md
  bool run_twice = false;             ///< run again, and report calls or payloads that differ
  /// How many runs of a search or sweep go on at once, or 0 for one a core. Any other value than 1
  /// needs a program that shares nothing between runs that it writes.
  int threads = 1;
  bool keep_going = false;           ///< after an error, do what the modelled backend would
  std::vector<std::string> allow{};  ///< findings to waive, each "KIND" or "KIND@FILE:LINE"
  std::uint64_t stop_after = 0;      ///< if set, end after this many operations a rank
  /// By the clock, for one run, which is then inconclusive. 0 for none.
  std::chrono::nanoseconds timeout = std::chrono::minutes(1);
  bool timeline = false;  ///< keep each rank's recent calls, for `Report::html` and `Report::trace`
  std::size_t stack_bytes = std::size_t{256} * 1024;
};

/// Runs `program` once for each rank and says what went wrong, if anything:
///
///     CHECK(sim::run({.ranks = 4}, train) == sim::Verdict::clean);
///
/// An exception that leaves `program` is a `rank-failed` finding. When the run is stopped, blocked
/// calls throw `Error`, so that their stacks unwind. Ranks take turns on one thread, so they must
/// wait for each other through Rankwise only. Bad options throw `Error`.
RW_EXPORT Report run(const Options& options, const std::function<void(Communicator&)>& program);

/// The same for a program that drives all the ranks of its process, as after `open_all`. Each of
/// `devices` is one process, unless `ranks` is set.
RW_EXPORT Report run_processes(const Options& options,
                               const std::function<void(std::span<Communicator>)>& program);

}  // namespace rankwise::sim

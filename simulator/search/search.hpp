// The search of a program's schedules, for any host.
#pragma once

#include <functional>
#include <memory>

#include "engine/schedule.hpp"
#include "rankwise/sim.hpp"

namespace rw::sim {

struct Printout;

struct Outcome {
  rankwise::sim::Report report;  // of `Engine::finish`, after `Engine::follow`
  Trail trail;                   // of `Engine::trail`
  bool interrupted = false;      // a signal or the clock ended it, so the search ends with it
  std::shared_ptr<const Printout> printout{};  // what the ranks wrote, if the host keeps that
};

struct Progress {
  enum class Stage : std::uint8_t { searching, shrinking, done };

  Stage stage = Stage::searching;
  std::uint64_t runs = 0;  // in this stage
};

inline constexpr int most_workers = 1024;

struct SearchHost {
  /// Runs the program once. `workers` threads call it at once, the caller's among them, and each
  /// passes its own number. What it throws ends the search, and is thrown again.
  std::function<Outcome(const Schedule&, int worker)> run;
  int workers = 1;
  /// Called after every run, by one thread at a time. Without it, a search that takes over a
  /// second keeps a line up to date on standard error, if that is a terminal.
  std::function<void(const Progress&)> progress{};
};

/// Whether the options ask for `search`. Throws a `Failure` if they contradict each other, or if
/// their schedule is malformed or was made with other ranks, another model or another seed.
bool wants_search(const rankwise::sim::Options& options);

/// Replays `options.schedule` with one run, or explores and shrinks the first failure. Gives the
/// run to report, which does not depend on `workers` or on timing. The host then sets its `replay`:
/// with `Report::schedule` in place of `explore` and `strategy`, unless that is empty.
///
/// Throws a `Failure` if the schedule to replay belongs to another program.
Outcome search(const rankwise::sim::Options& options, const SearchHost& host);

}  // namespace rw::sim

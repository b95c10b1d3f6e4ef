#pragma once

#include <atomic>
#include <mutex>
#include <set>
#include <thread>

#include "campaign/status_line.hpp"
#include "campaign/turns.hpp"
#include "campaign/warm_pythons.hpp"
#include "platform/signal_catcher.hpp"

namespace rw::sim {

/// Runs one program any number of times, from any number of threads. What a run prints goes to its
/// `Outcome::printout`. Ctrl-C ends the runs that are going on, and all later ones, as interrupted.
///
/// Runs may disturb each other through files and ports. So the first is alone, and one that fails
/// beside others is run again alone. If it then goes differently, all later runs are alone too.
class Runner {
 public:
  /// Throws a `Failure` for wrong usage or set-up, as `run` does.
  explicit Runner(const ProgramRun& program);
  Runner(const Runner&) = delete;
  Runner& operator=(const Runner&) = delete;

  /// How many threads should call `run` at once.
  [[nodiscard]] int workers() const { return workers_; }
  StatusLine& status() { return status_; }

  /// One run, with the repetitions of `options.run_twice`. The options have the program's ranks,
  /// devices and seed. `schedule` may be null.
  Outcome run(const rankwise::sim::Options& options, const Schedule* schedule);

  /// Says in the last report that a run failed only beside others, which may be a race.
  void add_disturbance(rankwise::sim::Report& report);

 private:
  Outcome attempt(const rankwise::sim::Options& options, const Schedule* schedule);
  std::optional<std::chrono::seconds> patience();
  void note_duration(std::chrono::nanoseconds duration);
  bool is_known(const std::string& trouble);
  void learn(const std::string& in_company, const std::string& alone);
  void watch(const std::stop_token& stop);

  const ProgramRun& program_;
  int workers_;
  StatusLine status_;
  SignalCatcher signals_;
  std::atomic<int> signal_ = 0;  // that asked for the end
  std::jthread watcher_;
  WarmPythons pythons_;

  Turns turns_;
  std::atomic<bool> has_begun_ = false;
  std::atomic<bool> takes_turns_ = false;
  std::mutex mutex_;
  std::set<std::string> confirmed_;               // troubles that runs have had alone too
  std::string disturbance_;                       // the first that one has not
  std::optional<std::chrono::seconds> patience_;  // with every run but the first
};

}  // namespace rw::sim

#pragma once

#include <cstdint>
#include <memory>
#include <ostream>
#include <string>
#include <string_view>
#include <vector>

#include "rankwise/finding.hpp"
#include "rankwise/types.h"

namespace rankwise::sim {

/// Whose rules the simulator follows; docs/simulator.md lists them.
enum class Model : std::uint8_t { nccl, gloo, ucx };

enum class Verdict : std::uint8_t { clean, bug, inconclusive };

/// How a search picks its schedules; docs/exploring.md compares them.
enum class Strategy : std::uint8_t { random, pct, exhaustive };

constexpr std::string_view to_string(Model model) {
  if (model == Model::nccl) return "nccl";
  return model == Model::gloo ? "gloo" : "ucx";
}

constexpr std::string_view to_string(Verdict verdict) {
  if (verdict == Verdict::clean) return "clean";
  return verdict == Verdict::bug ? "bug" : "inconclusive";
}

constexpr std::string_view to_string(Strategy strategy) {
  if (strategy == Strategy::random) return "random";
  return strategy == Strategy::pct ? "pct" : "exhaustive";
}

struct Timeline;

/// The outcome of a simulated run. It depends on the program, the seed and the options only.
struct RW_EXPORT Report {
  Verdict verdict = Verdict::clean;
  std::vector<Finding> findings;  ///< errors, root cause first, and then warnings
  int ranks = 0;
  Model model = Model::nccl;
  std::uint64_t seed = 0;
  std::uint64_t operations = 0;        ///< the most that any rank issued
  bool stopped_early = false;          ///< `stop_after` ended the run
  bool repeatable = true;              ///< false if a wait had to be cut short by the clock
  std::vector<Finding::Call> waiting;  ///< where ranks were, if a limit ended the run
  std::vector<std::string> notes;      ///< limits reached, waivers used and checks that were off
  std::string replay;                  ///< how to run it again

  std::uint64_t schedules = 0;  ///< how many a search tried, up to its first failure; else 0
  Strategy strategy = Strategy::random;
  bool exhausted = false;              ///< the search covered every schedule
  std::string schedule;                ///< the one that failed or was given, for `Options`
  std::vector<Finding::Call> choices;  ///< what that schedule makes the backend do, in words

  std::vector<Finding::Call> faults;  ///< those injected, and where; `op` is the fault as written
  std::uint64_t faults_tried = 0;     ///< by a sweep

  std::shared_ptr<const Timeline> timeline;  ///< null unless `Options::timeline` was set

  [[nodiscard]] std::string text() const;
  [[nodiscard]] std::string json() const;
  [[nodiscard]] std::string html() const;   ///< one self-contained page
  [[nodiscard]] std::string trace() const;  ///< JSON that Perfetto opens

  bool operator==(Verdict expected) const { return verdict == expected; }

  /// Whether the first error is of this kind.
  bool operator==(FindingKind expected) const {
    return verdict == Verdict::bug && !findings.empty() && findings.front().kind == expected;
  }
};

// With these, a failed CHECK prints the whole report.
inline std::ostream& operator<<(std::ostream& out, Verdict verdict) {
  return out << to_string(verdict);
}

inline std::ostream& operator<<(std::ostream& out, const Report& report) {
  return out << '\n' << report.text();
}

}  // namespace rankwise::sim

#pragma once

#include <cstdint>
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

constexpr std::string_view to_string(Model model) {
  if (model == Model::nccl) return "nccl";
  return model == Model::gloo ? "gloo" : "ucx";
}

constexpr std::string_view to_string(Verdict verdict) {
  if (verdict == Verdict::clean) return "clean";
  return verdict == Verdict::bug ? "bug" : "inconclusive";
}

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

  [[nodiscard]] std::string text() const;
  [[nodiscard]] std::string json() const;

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

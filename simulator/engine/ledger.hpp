#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "analysis/findings.hpp"
#include "rankwise/sim.hpp"

namespace rw::sim {

/// Collects findings in any order, and lists them in one that depends on logical time only. A cause
/// that recurs is listed once, so memory does not grow with the number of steps.
class Ledger {
 public:
  /// The time of a hang, which comes after whatever may have caused it.
  static constexpr std::uint64_t end_of_time = ~std::uint64_t{0};

  /// Throws if a waiver is malformed.
  explicit Ledger(const rankwise::sim::Options& options);

  /// True if the ranks involved must stop here.
  bool record(Finding finding, std::uint64_t time);

  /// Whether an error is ending the run.
  [[nodiscard]] bool stopping() const { return has_error_ && !keep_going_; }

  /// Adds the findings, and notes on the waivers.
  void list(rankwise::sim::Report& report) const;

 private:
  struct Waiver {
    std::string text;
    FindingKind kind = FindingKind::deadlock;
    std::string file;  // empty for anywhere
    int line = 0;
    bool used = false;

    [[nodiscard]] bool covers(const Finding& finding) const;
  };

  struct Entry {
    Finding finding;
    std::uint64_t time = 0;
  };

  static Waiver parse_waiver(const std::string& text);
  static Entry merge(const std::map<int, Entry>& by_rank);

  bool keep_going_;
  bool has_error_ = false;
  std::vector<Waiver> waivers_;
  std::map<std::string, std::map<int, Entry>> causes_;  // the earliest of each, by first rank
};

}  // namespace rw::sim

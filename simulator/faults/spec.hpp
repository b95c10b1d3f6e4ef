// A fault as users write it: KIND:RANK@N, and then its settings. docs/faults.md has the grammar.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace rw::sim {

struct Fault {
  enum class Kind : std::uint8_t { crash, stall, delay, cut };

  /// Written `*`: a sweep tries each value.
  static constexpr std::int64_t each = -1;

  Kind kind = Kind::crash;
  std::int64_t rank = 0;
  std::int64_t operation = 1;          // among the rank's own, from 1
  bool midway = false;                 // the operation is issued, and ends on some ranks only
  std::chrono::nanoseconds length{};   // of a delay
  std::string length_text{};           // as it was written
  std::optional<std::int64_t> peer{};  // the far end of a cut; without one, all others

  [[nodiscard]] bool has_wildcard() const {
    return rank == each || operation == each || peer == each;
  }
  [[nodiscard]] std::string text() const;
};

/// For the report of a run in which no other process was at the far end of the cut.
std::string idle_cut_note(const Fault& cut);

/// Throws a `Failure` if one is malformed or names a rank that a job of `ranks` lacks, or if two
/// have wildcards.
std::vector<Fault> parse_faults(const std::vector<std::string>& texts, int ranks);

}  // namespace rw::sim

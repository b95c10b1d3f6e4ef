#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <ostream>
#include <string>
#include <string_view>
#include <vector>

namespace rankwise {

/// docs/findings.md explains each.
enum class FindingKind : std::uint8_t {
  deadlock,
  missing_rank,
  rank_failed,
  op_mismatch,
  count_mismatch,
  dtype_mismatch,
  shape_mismatch,
  root_mismatch,
  reduce_op_mismatch,
  label_mismatch,
  group_mismatch,
  device_mismatch,
  unmatched_p2p,
  never_waited,
  uninitialized_data,
  read_before_wait,
  write_in_flight,
  overlapping_buffers,
  invalid_argument,
  nondeterminism,
};

namespace detail {
inline constexpr std::array<std::string_view, 20> finding_kind_names{
    "deadlock",           "missing-rank",        "rank-failed",        "op-mismatch",
    "count-mismatch",     "dtype-mismatch",      "shape-mismatch",     "root-mismatch",
    "reduce-op-mismatch", "label-mismatch",      "group-mismatch",     "device-mismatch",
    "unmatched-p2p",      "never-waited",        "uninitialized-data", "read-before-wait",
    "write-in-flight",    "overlapping-buffers", "invalid-argument",   "nondeterminism"};
}  // namespace detail

/// The name used in reports, such as "count-mismatch".
constexpr std::string_view to_string(FindingKind kind) {
  return detail::finding_kind_names[static_cast<std::size_t>(kind)];
}

constexpr std::optional<FindingKind> parse_finding_kind(std::string_view name) {
  for (std::size_t i = 0; i < detail::finding_kind_names.size(); ++i) {
    if (detail::finding_kind_names[i] == name) return static_cast<FindingKind>(i);
  }
  return std::nullopt;
}

inline std::ostream& operator<<(std::ostream& out, FindingKind kind) {
  return out << to_string(kind);
}

enum class Severity : std::uint8_t { error, warning };

/// One cause of trouble. Ranks are ranks of the job, also for calls in a smaller group.
struct Finding {
  /// Ranks that did the same thing at the same line.
  struct Call {
    std::vector<int> ranks;
    std::string op;
    std::string file;  ///< empty if unknown
    int line = 0;
    std::string detail;    ///< such as "1024 x float32"
    std::string source{};  ///< the text of that line, if it could be read

    bool operator==(const Call&) const = default;
  };

  /// Where a buffer was allocated.
  struct Origin {
    int rank = 0;
    std::string file;
    int line = 0;
    std::string source{};

    bool operator==(const Origin&) const = default;
  };

  FindingKind kind = FindingKind::deadlock;
  Severity severity = Severity::error;
  std::string message;
  std::vector<int> ranks;  ///< every rank involved, ascending
  std::vector<Call> calls;
  std::vector<Call> agreed;  ///< the last collectives on which all agreed, oldest first
  std::optional<Origin> origin;
  std::vector<std::string> notes;
  std::string help;

  bool operator==(const Finding&) const = default;
};

}  // namespace rankwise

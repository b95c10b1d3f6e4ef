// What a real backend leaves open, and how one run answers it.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

namespace rw::sim {

/// A question that a run met. Answer 0 is the calm one: the test is true as soon as it can be,
/// `wait_any` takes the first work, buffering is as in a plain run, and communicators overlap.
struct Choice {
  enum class Kind : std::uint8_t { test, wait_any, send, root, device, tear };
  static constexpr std::uint64_t ids = std::uint64_t{1} << 40;

  std::uint64_t id = 0;    // from what the program did, and never from when
  std::uint64_t time = 0;  // logical
  std::uint32_t answers = 2;
  std::uint32_t answer = 0;
  std::uint32_t repeat = 0;  // of a test: how often its work has been tested before
  Kind kind = Kind::test;
};

struct Pin {
  std::uint64_t choice = 0;
  std::uint32_t answer = 0;

  // NOLINTNEXTLINE(modernize-use-nullptr): it takes the comparison with 0 for one of pointers
  auto operator<=>(const Pin&) const = default;
};

struct Schedule {
  /// Who answers the choices that are not pinned. `seeded` answers as a plain run does, and
  /// `roomy` is `calm` with everything buffered that may be.
  enum class Rest : std::uint8_t { calm, roomy, seeded, random, pct };

  Rest rest = Rest::calm;
  std::uint64_t dice = 0;     // for `random` and `pct`
  std::uint64_t horizon = 0;  // for `pct`: about how long a run is, in logical time
  std::vector<Pin> pins{};    // ascending
  /// If set, a program with another `Trail::program` is stopped at its first call.
  std::optional<std::uint32_t> program{};
};

/// What a run met.
struct Trail {
  static constexpr std::uint32_t programs = 1 << 24;

  std::vector<Choice> choices;  // by time and id
  std::uint32_t program = 0;    // a fingerprint of rank 0's first call
  std::uint64_t end_time = 0;
  bool has_timed_wait = false;  // which could have run out, and did not by any choice

  /// For a program that runs one job after another, each in an engine of its own.
  void append(const Trail& later) {
    choices.insert(choices.end(), later.choices.begin(), later.choices.end());
    has_timed_wait = has_timed_wait || later.has_timed_wait;
    if (program == 0) program = later.program;
    if (later.end_time > end_time) end_time = later.end_time;
  }
};

}  // namespace rw::sim

// What a real backend leaves open, and how one run answers it. All of it is plain data, which can
// cross to another process with support/wire.hpp.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

namespace rw::sim {

/// A question that a run met. Answer 0 is the calm one: the test is true as soon as it can be,
/// `wait_any` takes the first work, nothing is buffered, and communicators run side by side.
struct Choice {
  enum class Kind : std::uint8_t { test, wait_any, send, root, device };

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
  std::vector<Choice> choices;  // by time and id
  std::uint32_t program = 0;    // a fingerprint of rank 0's first call
  std::uint64_t end_time = 0;
};

void fields(auto& archive, Choice& choice) {
  archive(choice.id, choice.time, choice.answers, choice.answer, choice.repeat, choice.kind);
}
void fields(auto& archive, Pin& pin) { archive(pin.choice, pin.answer); }
void fields(auto& archive, Schedule& schedule) {
  archive(schedule.rest, schedule.dice, schedule.horizon, schedule.pins, schedule.program);
}
void fields(auto& archive, Trail& trail) { archive(trail.choices, trail.program, trail.end_time); }

}  // namespace rw::sim

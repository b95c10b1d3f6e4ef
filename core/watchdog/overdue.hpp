#pragma once

#include <map>
#include <span>

#include "control/peers.hpp"
#include "record/source.hpp"

namespace rw::watchdog {

/// Times what a process waits for, by looking now and then: calls themselves read no clock.
///
/// On the host a call is overdue only while a thread waits or polls for it, since a recv may be
/// posted long before it is needed. On a GPU it holds up its stream, whatever the host does.
class Overdue {
 public:
  using Clock = control::Clock;

  /// How long the calls of each watched group may take.
  using Patience = std::map<std::uint64_t, Clock::duration>;

  void look(std::span<const record::Source* const> sources, const Patience& patience,
            Clock::time_point now);

  /// A group with an overdue call that it is time to look into.
  [[nodiscard]] std::optional<std::uint64_t> due(Clock::time_point now) const;

  /// The calls that are overdue now are looked into again later, and less often each time.
  void postpone(Clock::time_point now);

  [[nodiscard]] std::vector<std::uint64_t> batches() const;
  [[nodiscard]] bool has(std::uint64_t group) const;

  /// Whether one has been overdue many times over.
  [[nodiscard]] bool is_long_overdue(Clock::time_point now) const;

 private:
  struct Timer {
    Clock::time_point since;
    bool is_identified = false;
    std::uint64_t group = 0;  // 0 unless it can be overdue
    std::vector<std::uint64_t> batches{};
    Clock::duration patience{};
    Clock::time_point next_survey{};
    bool is_overdue = false;
  };
  using Timers = std::map<std::uint64_t, Timer>;

  void look_at(const record::Source& source, const Patience& patience, Clock::time_point now,
               Timers& earlier);

  Timers timers_;
  Clock::time_point quiet_until_;
};

}  // namespace rw::watchdog

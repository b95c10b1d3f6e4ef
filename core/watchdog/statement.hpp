// What a process tells the one that looks into an overdue call.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "record/history.hpp"

namespace rw::watchdog {

struct Statement {
  std::vector<record::History> ranks;
  std::vector<record::History> departed;  // what ranks of other processes told it as they closed
  std::vector<std::uint64_t> overdue;     // batches; 0 stands for what a wait on a stream covers
  /// The name of a thread of the program that is not blocked in a wait, and so may yet make a call.
  std::string free_thread;
  bool is_mid_batch = false;  // so more calls may yet start together with the last that it shows
  std::vector<std::uint64_t> condemned{};  // groups that a finding has ended, or is about to

  /// Equal in two statements of a process only if it has started and ended nothing in between, and
  /// the same threads are blocked on the same work.
  [[nodiscard]] std::uint64_t stamp() const;

  /// Not sent. Whether the stamp is that of an earlier statement, made before all of these began.
  /// Only those of which that holds describe one moment.
  bool is_unchanged = false;
};

/// Whether the thread can go on only when the work does. One that polls may do anything next.
inline bool blocks(const record::Wait& wait) {
  return wait.state == record::Wait::State::blocked && wait.timeout_ns < 0 && !wait.abridged;
}

/// Whether the member's operations run on streams, in order, and unchecked by the core.
inline bool is_on_gpu(const record::Member& member) { return member.backend == "nccl"; }

/// Drops the events that no finding needs, and adds `wanted`, which may have left the ring.
void condense(record::History& history, std::span<const record::Event> wanted = {});

/// Keeps only what concerns one group, which it marks as closed.
void make_farewell(record::History& history, std::uint64_t group_id);

}  // namespace rw::watchdog

#pragma once

#include <span>
#include <unordered_map>
#include <unordered_set>

#include "engine/schedule.hpp"
#include "engine/state.hpp"

namespace rw::sim {

/// Answers the choices of one run by its schedule, and keeps the trail. An answer depends on the
/// schedule and on what is asked, and never on what was asked before.
class Chooser {
 public:
  Chooser(Schedule schedule, std::uint64_t job) : schedule_(std::move(schedule)), job_(job) {}

  /// False if the schedule is another program's, as rank 0's first call shows.
  bool admits(const Op& op);

  /// Whether the test that `thread` makes says no at once. `seeded` is a plain run's answer.
  bool refuses_test(const Thread& thread, bool seeded);

  /// Which of `works`, in the caller's order, `wait_any` holds out for.
  std::size_t pick_work(const Thread& thread, std::span<const Thread::Choice> works,
                        std::size_t seeded);

  /// Corrects the words for the thread's `wait_any`, whose pick could not end.
  void settle_for(const Thread& thread, const Thread::Choice& work);

  /// Whether a send or a root ends without its peers. Each is asked about once.
  bool buffers(const Op& op);
  [[nodiscard]] bool has_weighed(const Op& op) const { return weighed_.contains(op.identity()); }

  /// Whether the device holds `op` back until `earlier`, of another communicator, has ended.
  bool holds_back(const Op& op, const Op& earlier);

  /// Which of `ways` a fault tears `op` in, leaving it ended on some ranks only. 0 is the seed's.
  std::uint32_t pick_tear(const Op& op, std::uint32_t ways);

  [[nodiscard]] Trail trail(Time end_time) const;

  /// The pinned choices that the run has met, in words.
  [[nodiscard]] std::vector<Finding::Call> words() const;

  void note_timed_wait() { has_timed_wait_ = true; }
  void set_ranks(int ranks) { ranks_ = ranks; }

 private:
  struct Told {
    Time time;
    Finding::Call row;
  };

  [[nodiscard]] Choice choice_about(const Op& op, Choice::Kind kind, Time time,
                                    std::uint64_t detail = 0) const;
  template <class ByPriority>
  bool answer(Choice& choice, std::uint32_t seeded, ByPriority by_priority);
  void tell(const Choice& choice, const Op& op, std::string words);

  [[nodiscard]] std::uint32_t roll(const Choice& choice) const;
  [[nodiscard]] std::uint64_t speed_of(int rank, Time time) const;
  [[nodiscard]] std::uint64_t speed_of_peers(const Op& op, Time time) const;

  Schedule schedule_;
  std::uint64_t job_;
  int ranks_ = 1;
  bool has_timed_wait_ = false;
  std::optional<std::uint32_t> program_;
  std::vector<Choice> met_;
  std::map<std::uint64_t, Told> told_;  // by choice
  std::unordered_set<std::uint64_t> weighed_;
  std::unordered_map<std::uint64_t, std::uint32_t> repeats_;    // of a `wait_any` on the same works
  std::unordered_map<const Thread*, std::uint64_t> told_pick_;  // of the `wait_any` that it is in
};

}  // namespace rw::sim

#pragma once

#include <deque>
#include <map>
#include <set>

#include "watchdog/messages.hpp"

namespace rw::watchdog {

/// One member's part in comparing a lane. The members form a tree: digests are merged on their way
/// up, and receipts come down. Memory is bounded, and what is dropped or lost goes uncompared.
class Ledger {
 public:
  struct Suspicion {
    std::uint64_t sequence;
    bool has_all_come;  // of the ranks below this one
  };

  /// `rank` is a member of the lane, and `size` the group's.
  Ledger(Lane lane, int rank, int size);

  /// The member's own calls, in order. Some may be skipped.
  void note(const record::Event& event);
  void skip_to(std::uint64_t sequence);

  void hear(const Tallies& run);
  void hear(const Receipt& receipt);

  /// Appends what is ready for the other members.
  void advance(std::vector<Tallies>& up, std::vector<Receipt>& down);

  /// The first turn whose digests differ. It holds up the later ones until it is acquitted.
  [[nodiscard]] std::optional<Suspicion> suspicion() const;
  void acquit(std::uint64_t sequence);

  /// Whether all of the member's own calls have been compared.
  [[nodiscard]] bool is_settled() const { return compared_ >= ends_.at(rank_); }

  /// The member's call of that turn and the few before it, if it still has them.
  [[nodiscard]] std::vector<record::Event> calls_up_to(std::uint64_t sequence) const;

 private:
  void add(int from, std::uint64_t sequence, const Tally& tally);
  [[nodiscard]] std::uint64_t common_end() const;

  Lane lane_;
  int rank_;
  int ranks_;
  int parent_ = -1;
  std::map<int, std::uint64_t> ends_;  // of what it has from each child, and from itself
  std::uint64_t first_ = 0;            // the turn of `tallies_.front()`
  std::deque<Tally> tallies_;
  std::uint64_t compared_ = 0;
  std::uint64_t receipted_ = 0;
  std::deque<record::Event> calls_;

  /// By turn, the two shapes that differ, or 0 if more does. Shapes can differ and yet match, as a
  /// squeezed one and an unsqueezed one do, and such a pair is looked into only once.
  std::map<std::uint64_t, std::uint64_t> conflicts_;
  std::set<std::uint64_t> matching_shapes_;
};

}  // namespace rw::watchdog

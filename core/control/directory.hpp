#pragma once

#include <chrono>
#include <unordered_map>
#include <vector>

#include "control/protocol.hpp"

namespace rw::control {

/// What a process knows of its job before it has any link.
struct Terms {
  int process = 0;
  int process_count = 1;
  int first_rank = 0;
  int world_size = 1;
  std::vector<std::int32_t> world_ranks{};  // one for each process, if a framework numbers them
  std::chrono::nanoseconds timeout{};
  std::chrono::nanoseconds connect_timeout{};
};

/// Every process's card. A process starts with its own and the next one's, and asks the last that
/// it knows for as many again, so the job needs log n rounds and two store requests a process.
class Directory {
 public:
  Directory(const Terms& terms, Card own);

  [[nodiscard]] int known() const { return static_cast<int>(cards_.size()); }
  [[nodiscard]] bool is_complete() const { return known() == terms_.process_count; }

  /// Whom to ask next, and for how many.
  [[nodiscard]] int informant() const { return after(known() - 1); }
  [[nodiscard]] int wanted() const { return std::min(known(), terms_.process_count - known() + 1); }

  /// The card of the process after the last that is known. Throws if it cannot be one.
  void append(Card card);

  [[nodiscard]] Cards first(int count) const { return {{cards_.begin(), cards_.begin() + count}}; }

  /// Null if it is not known yet.
  [[nodiscard]] const Card* card_of(int process) const;

  // These two need it complete.
  [[nodiscard]] int process_of(int world_rank) const;
  [[nodiscard]] std::vector<int> ranks_of(int process) const;

  /// The process `steps` further round the ring.
  [[nodiscard]] int after(std::int64_t steps) const {
    return static_cast<int>((terms_.process + steps) % terms_.process_count);
  }

 private:
  const Terms& terms_;
  std::vector<Card> cards_;  // from this process's on
  std::unordered_map<int, int> process_by_rank_;
};

}  // namespace rw::control

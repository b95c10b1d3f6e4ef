#include "control/directory.hpp"

#include <numeric>

namespace rw::control {

Directory::Directory(const Terms& terms, Card own) : terms_(terms), cards_{std::move(own)} {
  for (int process = 0; const int rank : terms.world_ranks) process_by_rank_[rank] = process++;
}

void Directory::append(Card card) {
  const bool wraps = after(known()) == 0;
  const bool ascends =
      card.first_rank > cards_.back().first_rank && card.first_rank < terms_.world_size;
  const bool precedes_own = after(known()) > terms_.process || card.first_rank < terms_.first_rank;
  if (is_complete() || !precedes_own || !(wraps ? card.first_rank == 0 : ascends)) {
    reject_malformed();
  }
  cards_.push_back(std::move(card));
}

const Card* Directory::card_of(int process) const {
  const int steps =
      process - terms_.process + (process < terms_.process ? terms_.process_count : 0);
  return steps < known() ? &cards_[static_cast<std::size_t>(steps)] : nullptr;
}

int Directory::process_of(int world_rank) const {
  if (!process_by_rank_.empty()) {
    const auto found = process_by_rank_.find(world_rank);
    return found == process_by_rank_.end() ? -1 : found->second;
  }
  if (!is_complete() || world_rank < 0 || world_rank >= terms_.world_size) return -1;
  int low = 0;
  for (int high = terms_.process_count; high - low > 1;) {
    const int middle = std::midpoint(low, high);
    (card_of(middle)->first_rank <= world_rank ? low : high) = middle;
  }
  return low;
}

std::vector<int> Directory::ranks_of(int process) const {
  if (!terms_.world_ranks.empty()) return {terms_.world_ranks[static_cast<std::size_t>(process)]};
  const int first = card_of(process)->first_rank;
  const bool is_last = process + 1 == terms_.process_count;
  const int end = is_last ? terms_.world_size : card_of(process + 1)->first_rank;
  std::vector<int> ranks(static_cast<std::size_t>(end - first));
  std::iota(ranks.begin(), ranks.end(), first);
  return ranks;
}

}  // namespace rw::control

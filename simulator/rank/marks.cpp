#include "rank/marks.hpp"

namespace rw::sim {

Stamp MarkTable::look_up(const Blame& blame) {
  const Key key = key_of(blame);
  auto found = stamps_.find(key);
  if (found == stamps_.end()) {
    // Once they run out, the last two are shared and name no line.
    const auto ordinal = static_cast<std::uint32_t>(stamps_.size());
    if (ordinal + 2 >= most_stamps) {
      const bool pending = blame.pending_call != nullptr;
      const Stamp shared = nth_stamp(most_stamps - (pending ? 1 : 2), salt_);
      blames_[shared] = {pending ? "an operation" : nullptr, {}, -1};
      return shared;
    }
    found = stamps_.emplace(key, nth_stamp(ordinal, salt_)).first;
    blames_[found->second] = blame;
  }
  return found->second;
}

std::optional<Range> MarkTable::allocation_at(std::uintptr_t address) const {
  const auto after = allocations_.upper_bound(address);
  if (after == allocations_.begin()) return std::nullopt;
  const Range allocation{std::prev(after)->first, std::prev(after)->second.first};
  return address < allocation.end ? std::optional(allocation) : std::nullopt;
}

std::optional<Stamp> MarkTable::stamp_at(Range range) const {
  if (const auto allocation = allocation_at(range.begin))
    return allocations_.at(allocation->begin).second;
  return heap_ != nullptr ? heap_->stamp_at(range) : std::nullopt;
}

bool MarkTable::knows(Stamp stamp, bool pending) const {
  if ((stamp & heap_stamp_bit) != 0) return !pending && heap_ != nullptr && heap_->has_stamp(stamp);
  const auto found = blames_.find(stamp);
  return found != blames_.end() && (found->second.pending_call != nullptr) == pending;
}

Blame MarkTable::blame(Stamp stamp) const {
  if ((stamp & heap_stamp_bit) != 0) return {nullptr, heap_->site_of(stamp), -1};
  return blames_.at(stamp);
}

}  // namespace rw::sim

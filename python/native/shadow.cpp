#include "shadow.hpp"

#include <cstring>
#include <limits>

namespace rw::python {

Shadow::Shadow(Range allocation, OriginId origin)
    : allocation_(allocation),
      pattern_(Origins::pattern_of(origin)),
      marked_(origin == 0 ? 0 : allocation.size()),
      origins_{0, origin} {}

void Shadow::spell_out() {
  if (slots_.empty()) slots_.assign(allocation_.size(), empty() ? 0 : 1);
}

bool Shadow::any_in(Range range) const { return origin_in(range) != 0; }

OriginId Shadow::origin_in(Range range) const {
  range = range & allocation_;
  if (range.empty() || empty()) return 0;
  if (slots_.empty()) return origins_[1];
  const std::uint8_t* first = slots_.data() + offset(range.begin);
  const std::uint8_t* last = first + range.size();
  const std::uint8_t* found =
      std::find_if(first, last, [](std::uint8_t slot) { return slot != 0; });
  return found == last ? 0 : origins_[*found];
}

void Shadow::set(Range range, OriginId origin) {
  range = range & allocation_;
  if (range.empty() || (origin == 0 && empty())) return;
  if (origin == 0 && range.covers(allocation_)) {
    *this = Shadow(allocation_, 0);
    return;
  }
  spell_out();
  auto slot = std::find(origins_.begin(), origins_.end(), origin);
  if (slot == origins_.end()) {
    // Beyond this many, bytes are blamed on the latest line.
    if (origins_.size() <= std::numeric_limits<std::uint8_t>::max()) origins_.push_back(origin);
    slot = origins_.end() - 1;
  }
  std::uint8_t* first = slots_.data() + offset(range.begin);
  marked_ -= range.size() - static_cast<std::size_t>(std::count(first, first + range.size(), 0));
  std::memset(first, static_cast<int>(slot - origins_.begin()), range.size());
  if (origin == 0) return;
  marked_ += range.size();
  if (expected_.empty()) {
    expected_.resize(allocation_.size());
    for (std::size_t i = 0; i < expected_.size(); ++i) {
      expected_[i] = sim::pattern_byte(pattern_, allocation_.begin + i);
    }
  }
  std::memcpy(expected_.data() + offset(range.begin), range.data(), range.size());
}

bool Shadow::is_intact(Range range) const {
  range = range & allocation_;
  if (range.empty() || empty()) return true;
  const std::size_t start = offset(range.begin);
  const std::byte* now = range.data();
  if (slots_.empty()) {
    const std::size_t head = std::min<std::size_t>(range.size(), 4);
    for (std::size_t i = 0; i < head; ++i) {
      if (now[i] != sim::pattern_byte(pattern_, range.begin + i)) return false;
    }
    return std::memcmp(now, now + head, range.size() - head) == 0;
  }
  for (std::size_t i = 0; i < range.size(); ++i) {
    if (slots_[start + i] == 0) continue;
    const std::byte before =
        expected_.empty() ? sim::pattern_byte(pattern_, range.begin + i) : expected_[start + i];
    if (now[i] != before) return false;
  }
  return true;
}

bool Shadow::holds_pattern(std::uintptr_t word) const {
  const Range range{word, word + 4};
  if (!allocation_.covers(range)) return false;
  std::uint32_t value = 0;
  std::memcpy(&value, range.data(), sizeof value);
  return (value & 0xFFFF'0000) == sim::unwritten_tag && any_in(range) && is_intact(range);
}

// In a run that was written to, one word of pattern may be chance, so two in a row must be left.
void Shadow::recheck(bool trust_intact_runs) {
  std::vector<Range> written;
  for (std::uintptr_t at = allocation_.begin; at < allocation_.end;) {
    Range run{at, slots_.empty() ? allocation_.end : at + 1};
    while (run.end < allocation_.end && slots_[offset(run.end)] == slots_[offset(at)]) ++run.end;
    at = run.end;
    if (!any_in({run.begin, run.begin + 1}) || (trust_intact_runs && is_intact(run))) continue;
    std::uintptr_t kept_until = run.begin;
    for (std::uintptr_t word = (run.begin + 3) / 4 * 4; word + 8 <= run.end; word += 4) {
      if (!holds_pattern(word) || !holds_pattern(word + 4)) continue;
      if (kept_until < word) written.push_back({kept_until, word});
      kept_until = word + 8;
    }
    written.push_back({kept_until, run.end});
  }
  for (const Range range : written) set(range, 0);
}

void Shadow::confirm(const View& view) {
  if (!view.each_stretch([&](Range stretch) { return is_intact(stretch); })) recheck(true);
}

void Shadow::spot_check() {
  if (empty()) return;
  std::uintptr_t first = allocation_.begin;
  if (!slots_.empty()) {
    const auto is_marked = [](std::uint8_t slot) { return slot != 0; };
    first += static_cast<std::size_t>(std::find_if(slots_.begin(), slots_.end(), is_marked) -
                                      slots_.begin());
  }
  confirm(View(Range{first, first + 16}));
}

void Shadow::keep_pattern_only() { recheck(expected_.empty()); }

}  // namespace rw::python

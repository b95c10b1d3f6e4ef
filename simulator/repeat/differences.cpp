#include "repeat/differences.hpp"

#include <algorithm>
#include <cstring>
#include <set>

namespace rw::sim {
namespace {

using Entry = Transcript::Entry;

std::span<const Entry> entries_of(const Transcript& transcript, Transcript::Speaker speaker) {
  const auto found = transcript.speakers.find(speaker);
  if (found == transcript.speakers.end()) return {};
  return found->second.entries;
}

std::size_t calls_in_common(std::span<const Entry> one, std::span<const Entry> other) {
  const auto is_same = [](const Entry& a, const Entry& b) { return are_same_call(&a, &b); };
  return static_cast<std::size_t>(std::ranges::mismatch(one, other, is_same).in1 - one.begin());
}

// Bit fields share bytes with padding, and numbers do not.
bool holds_filling(const Entry& marked, std::span<const Refilled> others, std::size_t at) {
  std::byte changed{};
  for (const Refilled& other : others) {
    changed |= other.entry->input->bytes[at] ^ marked.input->bytes[at];
  }
  if (changed != std::byte{} && marked.call.type.dtype != RW_OPAQUE) changed = ~std::byte{};
  return std::ranges::all_of(others, [&](const Refilled& other) {
    return (other.entry->input->bytes[at] & changed) == (other.filling & changed);
  });
}

}  // namespace

const Entry* Spot::in(const Transcript& transcript) const {
  const std::span<const Entry> entries = entries_of(transcript, speaker);
  return index < entries.size() ? &entries[index] : nullptr;
}

bool are_same_call(const Entry* one, const Entry* other) {
  if (one == nullptr || other == nullptr) return one == other;
  Call call = one->call;
  // A pickle's length follows from its contents, which are not compared.
  if (is_pickle(call)) {
    call.count = other->call.count;
    call.lists = other->call.lists;
  }
  return one->group == other->group && call.is_repeated_by(other->call);
}

std::vector<Spot> different_calls(const Transcript& one, const Transcript& other) {
  std::set<Transcript::Speaker> speakers;
  for (const Transcript* transcript : {&one, &other}) {
    for (const auto& [speaker, calls] : transcript->speakers) speakers.insert(speaker);
  }
  std::vector<Spot> spots;
  for (const Transcript::Speaker& speaker : speakers) {
    Spot spot{~std::uint64_t{0}, speaker,
              calls_in_common(entries_of(one, speaker), entries_of(other, speaker))};
    if (spot.in(one) == nullptr && spot.in(other) == nullptr) continue;
    for (const Entry* entry : {spot.in(one), spot.in(other)}) {
      if (entry != nullptr) spot.time = std::min(spot.time, entry->time);
    }
    spots.push_back(spot);
  }
  std::sort(spots.begin(), spots.end());
  return spots;
}

std::vector<Spot> different_inputs(const Transcript& one, const Transcript& other) {
  std::vector<Spot> spots;
  for (const auto& [speaker, calls] : one.speakers) {
    const std::span<const Entry> theirs = entries_of(other, speaker);
    const std::size_t common = calls_in_common(calls.entries, theirs);
    for (std::size_t index = 0; index < common; ++index) {
      const Entry& ours = calls.entries[index];
      const Entry& their = theirs[index];
      if (ours.digest == 0 || their.digest == 0 || ours.varies || their.varies) continue;
      if (ours.digest != their.digest) spots.push_back({ours.time, speaker, index});
    }
  }
  std::sort(spots.begin(), spots.end());
  return spots;
}

std::optional<Dependence> dependence_of(const Entry& marked, std::span<const Refilled> others) {
  const auto is_comparable = [&](const Refilled& other) {
    return other.entry->input && other.entry->input->bytes.size() == marked.input->bytes.size();
  };
  if (!marked.input || !std::ranges::all_of(others, is_comparable)) return std::nullopt;
  const std::size_t bytes = marked.input->bytes.size();
  std::vector<bool> is_marked(bytes);
  for (const Mark& mark : marked.input->marks) {
    std::fill_n(is_marked.begin() + static_cast<std::ptrdiff_t>(mark.offset), mark.length, true);
  }
  const std::uint64_t size = marked.call.type.size;
  Dependence found{bytes / size};
  for (std::uint64_t element = 0; element < found.elements; ++element) {
    const auto differs = [&](const Refilled& other) {
      return differ_in_element(marked, *other.entry, element);
    };
    if (std::ranges::none_of(others, differs)) continue;
    bool is_moved = !reduces(marked.call.kind);
    for (std::size_t at = element * size; is_moved && at < (element + 1) * size; ++at) {
      is_moved = is_marked[at] || holds_filling(marked, others, at);
    }
    if (is_moved) {
      ++found.moved;
    } else if (found.computed++ == 0) {
      found.first = element;
    }
  }
  return found;
}

bool differ_in_element(const Entry& one, const Entry& other, std::uint64_t element) {
  const std::uint64_t size = one.call.type.size;
  const auto has_it = [&](const Entry& entry) {
    return entry.input && (element + 1) * size <= entry.input->bytes.size();
  };
  return has_it(one) && has_it(other) &&
         std::memcmp(&one.input->bytes[element * size], &other.input->bytes[element * size],
                     size) != 0;
}

}  // namespace rw::sim

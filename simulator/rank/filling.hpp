// The run-twice check gives fresh memory other contents than a mark, to see what depends on them.
#pragma once

#include <cstdint>
#include <cstdlib>
#include <set>
#include <utility>
#include <vector>

#include "engine/range.hpp"
#include "rankwise/types.h"
#include "support/hash.hpp"
#include "support/settings.hpp"

namespace rw::sim {

/// Stands for a place that allocates, and is the same in every run of a program.
using AllocatorKey = std::uint32_t;

inline AllocatorKey key_of(rw_site site) {
  const std::uint64_t file = site.file == nullptr ? 0 : hash_text(site.file);
  return static_cast<AllocatorKey>(hash_of(file, site.line));
}

struct Filling {
  int byte = -1;  // negative for the usual marks
  // Allocations with other keys are marked as usual.
  AllocatorKey first = 0;
  AllocatorKey last = ~AllocatorKey{0};
  bool lists_allocators = false;  // ranks tell which they have used, which is slow

  [[nodiscard]] bool is_set() const { return byte >= 0; }
  [[nodiscard]] bool covers(AllocatorKey key) const {
    return is_set() && first <= key && key <= last;
  }

  /// The four fields as decimal numbers. It does not allocate, as the heap tracker calls it.
  static Filling from_environment() {
    char* text = std::getenv(settings::sim_filling.name);
    if (text == nullptr || *text == '\0') return {};
    const auto next = [&] { return std::strtoll(text, &text, 10); };
    return {static_cast<int>(next()), static_cast<AllocatorKey>(next()),
            static_cast<AllocatorKey>(next()), next() != 0};
  }
};

/// A place that has allocated in this run.
struct Allocator {
  AllocatorKey key = 0;
  rw_site site{};
};

/// The allocators whose memory a process has filled.
class AllocatorList {
 public:
  /// False, and leaves the memory alone, if `filling` does not cover that line.
  bool fill(Range memory, const Filling& filling, rw_site site) {
    const AllocatorKey key = key_of(site);
    if (!filling.covers(key)) return false;
    std::fill_n(memory.data(), memory.size(), static_cast<std::byte>(filling.byte));
    if (filling.lists_allocators && known_.insert(key).second) new_.push_back({key, site});
    return true;
  }

  std::vector<Allocator> take_new() { return std::exchange(new_, {}); }

 private:
  std::set<AllocatorKey> known_;
  std::vector<Allocator> new_;
};

template <class Archive>
void fields(Archive& archive, Allocator& allocator) {
  archive(allocator.key, allocator.site);
}

}  // namespace rw::sim

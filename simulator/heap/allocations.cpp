#include "heap/allocations.hpp"

#include <pthread.h>
#include <sys/mman.h>

#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#include <utility>

#include "support/hash.hpp"

namespace rw::heap {
namespace {

// Gives a map its nodes, one at a time, from memory of its own. Used under the lock.
template <class T>
struct NodeAllocator {
  using value_type = T;

  NodeAllocator() = default;
  template <class Other>
  NodeAllocator(const NodeAllocator<Other>&) {}

  T* allocate(std::size_t) {
    if (spare != nullptr) return static_cast<T*>(std::exchange(spare, *static_cast<void**>(spare)));
    if (next == end) {
      constexpr std::size_t nodes = 16384;
      void* block = mmap(nullptr, nodes * sizeof(T), PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
      if (block == MAP_FAILED) std::abort();
      next = static_cast<T*>(block);
      end = next + nodes;
    }
    return next++;
  }

  void deallocate(T* node, std::size_t) {
    *reinterpret_cast<void**>(node) = std::exchange(spare, node);
  }

  bool operator==(const NodeAllocator&) const = default;

  static inline void* spare = nullptr;
  static inline T* next = nullptr;
  static inline T* end = nullptr;
};

template <class Key, class Value>
using Map = std::map<Key, Value, std::less<>, NodeAllocator<std::pair<const Key, Value>>>;

struct Tables {
  Map<std::uintptr_t, Allocation> live;
  Map<Frames, sim::Stamp> stamps;
  Map<sim::Stamp, Frames> frames;
  Map<sim::Stamp, std::uint32_t> keys;
};

// Addresses differ from run to run, but not their place in a page, nor the call that precedes them.
std::uint32_t make_key(const Frames& frames) {
  std::uint64_t key = 0;
  for (const std::uintptr_t address : frames) {
    std::uint32_t code = 0;
    const std::uintptr_t in_page = address % 4096;
    if (in_page >= sizeof code) {
      std::memcpy(&code, reinterpret_cast<const void*>(address - sizeof code), sizeof code);
    }
    key = hash_of(key, in_page, code);
  }
  return static_cast<std::uint32_t>(key);
}

std::mutex mutex;

// Made at the first allocation and never destroyed, as allocations come before and after statics.
Tables& tables() {
  alignas(Tables) static std::byte storage[sizeof(Tables)];
  static Tables* made = nullptr;
  if (made == nullptr) made = new (storage) Tables;
  return *made;
}

}  // namespace

sim::Stamp stamp_for(const Frames& frames) {
  const std::lock_guard lock(mutex);
  Tables& all = tables();
  // Once stamps run out, the last is shared and names no line.
  const bool is_new = !all.stamps.contains(frames);
  const Frames key = is_new && all.stamps.size() + 1 >= sim::most_stamps ? Frames{} : frames;
  const auto ordinal = static_cast<std::uint32_t>(all.stamps.size());
  const auto [found, added] =
      all.stamps.try_emplace(key, sim::nth_stamp(ordinal, 0) | sim::heap_stamp_bit);
  if (added) {
    all.frames[found->second] = key;
    all.keys[found->second] = make_key(key);
  }
  return found->second;
}

const std::uintptr_t* frames_of(sim::Stamp stamp) {
  const std::lock_guard lock(mutex);
  const auto found = tables().frames.find(stamp);
  return found == tables().frames.end() ? nullptr : found->second.data();
}

std::uint32_t key_of(sim::Stamp stamp) {
  const std::lock_guard lock(mutex);
  return tables().keys[stamp];
}

void remember(const void* memory, Allocation allocation) {
  const std::lock_guard lock(mutex);
  tables().live[reinterpret_cast<std::uintptr_t>(memory)] = allocation;
}

Allocation forget(const void* memory) {
  const std::lock_guard lock(mutex);
  const auto node = tables().live.extract(reinterpret_cast<std::uintptr_t>(memory));
  return node.empty() ? Allocation() : node.mapped();
}

Allocation recall(const void* memory) {
  const std::lock_guard lock(mutex);
  const auto found = tables().live.find(reinterpret_cast<std::uintptr_t>(memory));
  return found == tables().live.end() ? Allocation() : found->second;
}

sim::Stamp stamp_at(std::uintptr_t begin, std::uintptr_t end) {
  const std::lock_guard lock(mutex);
  const auto after = tables().live.upper_bound(begin);
  if (after == tables().live.begin()) return 0;
  const auto& [first, allocation] = *std::prev(after);
  return end <= first + allocation.bytes ? allocation.stamp : 0;
}

void guard_against_fork() {
  const auto unlock = [] { mutex.unlock(); };
  pthread_atfork([] { mutex.lock(); }, unlock, unlock);
}

}  // namespace rw::heap

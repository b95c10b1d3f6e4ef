// The marks of this process, as Python and the simulator's plugin see them.
#include "memory.hpp"

#include <pthread.h>

#include "process/heap_view.hpp"

// Python reads this before each call, to learn whether anything needs watching.
extern "C" {
RW_EXPORT std::int32_t rwpy_marked_allocations = 0;
}

namespace rw::python {

Memory& memory() {
  static Memory* const all = [] {
    const auto unlock = [] { memory().mutex.unlock(); };
    pthread_atfork([] { memory().mutex.lock(); }, unlock, unlock);
    return new Memory;
  }();
  return *all;
}

Shadow* Memory::shadow_at(std::uintptr_t address) {
  const auto after = shadows.upper_bound(address);
  if (after == shadows.begin()) return nullptr;
  Shadow& shadow = std::prev(after)->second;
  return address < shadow.allocation().end ? &shadow : nullptr;
}

Shadow& Memory::add_shadow(Range allocation, OriginId origin) {
  return shadows.insert_or_assign(allocation.begin, Shadow(allocation, origin)).first->second;
}

void Memory::tidy(const Shadow* changed) {
  if (changed != nullptr && changed->empty()) shadows.erase(changed->allocation().begin);
  rwpy_marked_allocations = static_cast<std::int32_t>(shadows.size());
  has_entries = !shadows.empty() || !pins.empty();
}

namespace {

// Calls `use` with the shadow under `view`, if there is one, after confirming its marks there.
template <class Use>
void with_confirmed(const View& view, Use use) {
  Memory& all = memory();
  const std::lock_guard lock(all.mutex);
  Shadow* shadow = all.shadow_at(view.bounds().begin);
  if (shadow == nullptr) return;
  shadow->confirm(view);
  use(*shadow);
  all.tidy(shadow);
}

class TensorHeap final : public sim::HeapView, sim::UseTracker {
 public:
  [[nodiscard]] std::optional<Stamp> stamp_at(Range) const override { return std::nullopt; }

  [[nodiscard]] bool has_stamp(Stamp stamp) const override {
    const std::lock_guard lock(memory().mutex);
    return memory().origins.find(stamp).has_value();
  }

  rw_site site_of(Stamp stamp) override {
    Memory& all = memory();
    const std::lock_guard lock(all.mutex);
    return all.origins[all.origins.find(stamp).value()].allocation;
  }

  std::vector<sim::Allocator> take_new_allocators() override {
    const std::lock_guard lock(memory().mutex);
    return memory().filled.take_new();
  }

  UseTracker* use_tracker() override { return this; }

  std::vector<sim::Mark> marks_in(Range range) override {
    std::vector<sim::Mark> marks;
    with_confirmed(View(range), [&](const Shadow& shadow) {
      if (!shadow.any_in(range)) return;
      OriginId previous = 0;
      for (std::uintptr_t at = range.begin; at < range.end; ++at) {
        const OriginId id = shadow.origin_in({at, at + 1});
        if (id != 0 && id != previous) {
          const Origin& origin = memory().origins[id];
          marks.push_back({at - range.begin, 0, origin.rank, origin.allocation});
        }
        if (id != 0) ++marks.back().length;
        previous = id;
      }
    });
    return marks;
  }

  void received(Range range, const std::vector<sim::Mark>& marks, const rw_op& op) override {
    Memory& all = memory();
    const std::lock_guard lock(all.mutex);
    Shadow* shadow = all.shadow_at(range.begin);
    if (shadow == nullptr && !marks.empty()) shadow = shadow_for_pinned(all, range.begin);
    if (shadow == nullptr) return;
    shadow->set(range, 0);
    for (const sim::Mark& mark : marks) {
      shadow->set(Range::of(range.data() + mark.offset, mark.length),
                  all.origins.number({mark.allocation, mark.rank, op.name, op.site}));
    }
    all.tidy(shadow);
  }

 private:
  static Shadow* shadow_for_pinned(Memory& all, std::uintptr_t address) {
    const auto after = all.pins.upper_bound(address);
    if (after == all.pins.begin()) return nullptr;
    const auto& [begin, pin] = *std::prev(after);
    if (!pin.may_mark || address >= begin + pin.bytes) return nullptr;
    return &all.add_shadow({begin, begin + pin.bytes}, 0);
  }
};

}  // namespace
}  // namespace rw::python

rw::sim::HeapView* rw::sim::find_heap_view() {
  static auto* const heap = new python::TensorHeap;
  return heap;
}

using namespace rw::python;

extern "C" {

RW_EXPORT OriginId rwpy_number_origin(const Origin* origin) {
  const std::lock_guard lock(memory().mutex);
  return memory().origins.number(*origin);
}

RW_EXPORT void rwpy_describe_origin(OriginId id, Origin* origin) {
  const std::lock_guard lock(memory().mutex);
  *origin = memory().origins[id];
}

/// Whether the allocation that holds `address` may have marks.
RW_EXPORT bool rwpy_may_be_marked(std::uintptr_t address) {
  const std::lock_guard lock(memory().mutex);
  return memory().shadow_at(address) != nullptr;
}

RW_EXPORT bool rwpy_is_marked(const std::int64_t* tensor) {
  const View view(tensor);
  bool is_marked = false;
  with_confirmed(view, [&](const Shadow& shadow) {
    is_marked = !view.each_stretch([&](Range stretch) { return !shadow.any_in(stretch); });
  });
  return is_marked;
}

/// `origins` has an entry for each element, and starts as zeros.
RW_EXPORT void rwpy_read_marks(const std::int64_t* tensor, OriginId* origins) {
  const View view(tensor);
  with_confirmed(view, [&](const Shadow& shadow) {
    view.each_stretch([&](Range stretch) {
      for (std::uintptr_t at = stretch.begin; at < stretch.end; at += view.element_size()) {
        *origins++ = shadow.origin_in({at, at + view.element_size()});
      }
      return true;
    });
  });
}

/// Replaces the marks of each element; null clears them. An allocation with no marks yet gets them
/// only if `storage_bytes` is not 0.
RW_EXPORT void rwpy_write_marks(const std::int64_t* tensor, const OriginId* origins,
                                std::uintptr_t storage, std::size_t storage_bytes) {
  const View view(tensor);
  Memory& all = memory();
  const std::lock_guard lock(all.mutex);
  Shadow* shadow = all.shadow_at(view.bounds().begin);
  if (shadow == nullptr && (origins == nullptr || storage_bytes == 0)) return;
  if (shadow == nullptr) shadow = &all.add_shadow({storage, storage + storage_bytes}, 0);
  view.each_stretch([&](Range stretch) {
    if (origins == nullptr) shadow->set(stretch, 0);
    for (Range run{stretch.begin, stretch.begin}; origins != nullptr && run.end < stretch.end;) {
      const OriginId origin = *origins;
      for (; run.end < stretch.end && *origins == origin; ++origins) run.end += view.element_size();
      shadow->set(run, origin);
      run.begin = run.end;
    }
    return true;
  });
  all.tidy(shadow);
}

/// For memory that code which cannot be watched is about to get.
RW_EXPORT void rwpy_keep_pattern_only(std::uintptr_t address) {
  const std::lock_guard lock(memory().mutex);
  Shadow* shadow = memory().shadow_at(address);
  if (shadow != nullptr) shadow->keep_pattern_only();
  memory().tidy(shadow);
}

/// Forgets the allocations that unseen code has written.
RW_EXPORT void rwpy_prune_marks() {
  Memory& all = memory();
  const std::lock_guard lock(all.mutex);
  for (auto& [begin, shadow] : all.shadows) shadow.spot_check();
  std::erase_if(all.shadows, [](const auto& entry) { return entry.second.empty(); });
  all.tidy(nullptr);
}

RW_EXPORT bool rwpy_overlap(const std::int64_t* tensor, const std::int64_t* other,
                            std::uint8_t* shared) {
  return overlap(View(tensor), View(other), shared);
}
}

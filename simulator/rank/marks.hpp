#pragma once

#include <map>
#include <optional>
#include <tuple>
#include <vector>

#include "engine/payload.hpp"
#include "rank/filling.hpp"
#include "rank/pattern.hpp"
#include "rankwise/types.h"

namespace rw::sim {

/// Why marked memory holds no value.
struct Blame {
  const char* pending_call = nullptr;  // null if it was never written
  rw_site site{};                      // of that call, or of the allocation
  int rank = -1;                       // -1 for the rank that uses it
};

/// Follows never-written bytes exactly, where a program's every use of them can be seen. Offsets
/// count from the start of `range`.
class UseTracker {
 public:
  /// A rank of -1 is the caller's.
  [[nodiscard]] virtual std::vector<Mark> marks_in(Range range) = 0;
  /// `op` has just written `range`, of which `marks` were never written at their source.
  virtual void received(Range range, const std::vector<Mark>& marks, const rw_op& op) = 0;

 protected:
  ~UseTracker() = default;
};

/// What a host knows of memory that the program allocates for itself.
class HeapView {
 public:
  /// The stamp of the allocation that holds `range`.
  [[nodiscard]] virtual std::optional<Stamp> stamp_at(Range range) const = 0;
  [[nodiscard]] virtual bool has_stamp(Stamp stamp) const = 0;
  /// Slow the first time, as it reads debug information.
  [[nodiscard]] virtual rw_site site_of(Stamp stamp) = 0;
  /// Those that have been used since the last call, under a `Filling` that lists them.
  virtual std::vector<Allocator> take_new_allocators() { return {}; }
  [[nodiscard]] virtual UseTracker* use_tracker() { return nullptr; }

 protected:
  ~HeapView() = default;
};

/// One process's marks: which stamps it has given out, and the allocations that carry them.
class MarkTable {
 public:
  /// `heap` may be null.
  MarkTable(std::uint32_t salt, HeapView* heap) : salt_(salt), heap_(heap) {}

  Stamp stamp_for(const Blame& blame) {
    if (!latest_ || latest_->first != key_of(blame)) [[unlikely]] {
      latest_ = {key_of(blame), look_up(blame)};
    }
    return latest_->second;
  }

  [[nodiscard]] UseTracker* use_tracker() const {
    return heap_ != nullptr ? heap_->use_tracker() : nullptr;
  }

  void track(Range allocation, Stamp stamp) {
    allocations_[allocation.begin] = {allocation.end, stamp};
  }
  void forget(Range allocation) { allocations_.erase(allocation.begin); }

  [[nodiscard]] bool has_allocations() const { return !allocations_.empty(); }

  /// Whether `range` is empty or lies in a live block from `malloc` or `new`, if that can be told.
  [[nodiscard]] bool is_on_heap(Range range) const {
    return heap_ != nullptr && (range.empty() || heap_->stamp_at(range));
  }

  /// The library's allocation in which `address` lies.
  [[nodiscard]] std::optional<Range> allocation_at(std::uintptr_t address) const;

  /// The stamp of the tracked allocation that holds `range`.
  [[nodiscard]] std::optional<Stamp> stamp_at(Range range) const;

  /// Whether `stamp` was given out, for a pending output or else for an allocation.
  [[nodiscard]] bool knows(Stamp stamp, bool pending) const;

  /// For a stamp that it knows.
  [[nodiscard]] Blame blame(Stamp stamp) const;

 private:
  using Key = std::tuple<const char*, const char*, std::uint32_t, int>;

  static Key key_of(const Blame& blame) {
    return {blame.pending_call, blame.site.file, blame.site.line, blame.rank};
  }
  Stamp look_up(const Blame& blame);

  std::uint32_t salt_;
  HeapView* heap_;
  std::optional<std::pair<Key, Stamp>> latest_;
  std::map<std::uintptr_t, std::pair<std::uintptr_t, Stamp>> allocations_;
  std::map<Key, Stamp> stamps_;
  std::map<Stamp, Blame> blames_;
};

}  // namespace rw::sim

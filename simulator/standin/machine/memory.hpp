#pragma once

#include <cstdlib>
#include <map>

#include "engine/payload.hpp"
#include "engine/range.hpp"
#include "rank/marks.hpp"
#include "standin/client/message.h"

namespace rw::standin {

using sim::Payload;
using sim::Range;
using Address = std::uintptr_t;

struct Allocation {
  enum class Kind : std::uint8_t { device, managed, pinned, registered };

  struct Free {
    void operator()(std::byte* block) const { std::free(block); }
  };

  Range range;
  Kind kind = Kind::device;
  int device = 0;
  rw_site site{};

  // Of device memory only. The rest lies in the process.
  std::unique_ptr<std::byte, Free> bytes{};
  std::map<Address, sim::Mark> unwritten{};  // by `offset`, which is an address here
};

/// The lines at which a process calls malloc and new, as far as it has told of them.
class HeapLines final : public sim::HeapView {
 public:
  void add(sim::Stamp stamp, rw_site site) { sites_[stamp] = site; }

  [[nodiscard]] std::optional<sim::Stamp> stamp_at(Range) const override { return std::nullopt; }
  [[nodiscard]] bool has_stamp(sim::Stamp stamp) const override { return sites_.contains(stamp); }
  rw_site site_of(sim::Stamp stamp) override { return sites_.at(stamp); }

 private:
  std::map<sim::Stamp, rw_site> sites_;
};

/// A process's memory as its devices see it, with what the host has waited for and nothing more.
class Memory {
 public:
  explicit Memory(int pid) : pid_(pid) {}
  Memory(const Memory&) = delete;
  Memory& operator=(const Memory&) = delete;

  HeapLines& heap() { return heap_; }

  static bool is_device_address(Address address) { return address >= STANDIN_DEVICE_BASE; }

  /// No address is given out twice, so a use after free shows.
  Address allocate(std::size_t bytes, int device, rw_site site);
  /// For host memory. Unless it is registered, it is marked as never written.
  void adopt(Allocation allocation);
  void release(Address start) { allocations_.erase(start); }

  /// Null for pageable host memory, and for device memory that is not allocated.
  [[nodiscard]] const Allocation* find(Address address) const;
  [[nodiscard]] bool overlaps_any(Range range) const;
  [[nodiscard]] std::vector<Address> allocations_on(int device) const;

  /// Throws a `Refusal` unless `bytes` from `start` can be used. `role` is such as "source".
  Range checked(Address start, std::uint64_t bytes, const char* role) const;

  /// `rank` is blamed for what it never wrote.
  sim::SharedPayload read(Range range, int rank);
  /// Of `source` from `offset` on. Memory that has been freed meanwhile is passed over.
  void write(Range range, const Payload& source, std::uint64_t offset);
  /// For host memory.
  [[nodiscard]] bool holds(Range range, const Payload& expected) const;

  /// For what arguments point to. They throw a `Refusal` for a bad pointer.
  void get(Address address, void* to, std::size_t bytes) const;
  void put(Address address, const void* from, std::size_t bytes) const;

 private:
  Allocation* find_to_change(Address address) { return const_cast<Allocation*>(find(address)); }
  void fill_as_unwritten(Range range, const sim::Mark& mark);
  void find_marks(Payload& copy, int rank) const;

  int pid_;
  Address next_ = STANDIN_DEVICE_BASE;
  std::map<Address, Allocation> allocations_;
  HeapLines heap_;
  sim::MarkTable stamps_{0, &heap_};
};

}  // namespace rw::standin

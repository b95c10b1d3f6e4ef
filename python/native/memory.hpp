#pragma once

#include <atomic>
#include <map>
#include <mutex>

#include "rank/filling.hpp"
#include "shadow.hpp"

namespace rw::python {

/// The allocations of this process that have never-written bytes, or that an operation is using.
struct Memory {
  struct Pin {
    std::size_t bytes = 0;
    int users = 0;
    bool may_mark = false;  // only if the allocator will tell when it is freed
    bool freed = false;     // by the program, and in truth once its last user is done
  };

  /// Null if nothing at `address` is marked.
  Shadow* shadow_at(std::uintptr_t address);
  Shadow& add_shadow(Range allocation, OriginId origin);
  /// Call it after changing shadows or pins.
  void tidy(const Shadow* changed);

  std::mutex mutex;
  Origins origins;
  sim::Filling filling;
  sim::AllocatorList filled;
  std::map<std::uintptr_t, Shadow> shadows;
  std::map<std::uintptr_t, Pin> pins;
  std::atomic<bool> has_entries = false;  // read without the mutex
};

/// Never destroyed, since tensors are freed until the very end.
Memory& memory();

}  // namespace rw::python

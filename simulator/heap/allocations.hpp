#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "heap/tracker.h"
#include "rank/pattern.hpp"

namespace rw::heap {

using Frames = std::array<std::uintptr_t, RW_HEAP_FRAMES>;

struct Allocation {
  std::size_t bytes = 0;
  sim::Stamp stamp = 0;  // 0 if it is not tracked
};

// All are thread-safe, and none calls `malloc`.

sim::Stamp stamp_for(const Frames& frames);
const std::uintptr_t* frames_of(sim::Stamp stamp);
/// Of a stamp that was given out.
std::uint32_t key_of(sim::Stamp stamp);

void remember(const void* memory, Allocation allocation);
Allocation forget(const void* memory);
Allocation recall(const void* memory);
sim::Stamp stamp_at(std::uintptr_t begin, std::uintptr_t end);

/// Keeps the tables whole in a forked child.
void guard_against_fork();

}  // namespace rw::heap

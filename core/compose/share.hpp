#pragma once

#include <algorithm>
#include <vector>

#include "dispatch/round.hpp"
#include "dispatch/task.hpp"

namespace rw {

/// Bruck's all-gather, for the core's own small facts. `all` holds this rank's entry first, and
/// ends in rank order. The radix makes it a single round for up to 8 ranks.
template <class Entry>
Task share(Round& round, int rank, std::vector<Entry>& all) {
  constexpr int radix = 8;
  const int size = static_cast<int>(all.size());
  for (int known = 1; known < size; known *= radix) {
    for (int distance = known; distance < std::min(known * radix, size); distance += known) {
      const auto bytes =
          static_cast<std::uint64_t>(std::min(known, size - distance)) * sizeof(Entry);
      round.recv((rank + distance) % size, all.data() + distance, bytes);
      round.send((rank - distance + size) % size, all.data(), bytes);
    }
    co_await round.run();
  }
  std::rotate(all.begin(), all.end() - rank, all.end());
}

}  // namespace rw

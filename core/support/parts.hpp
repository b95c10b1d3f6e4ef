#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace rw {

/// A buffer's division into one part a rank, in bytes.
class Parts {
 public:
  /// By `counts`, or if there are none, `total` elements as evenly as they go.
  Parts(std::span<const std::uint64_t> counts, std::uint64_t total, int ranks,
        std::uint64_t element_size) {
    const auto parts = static_cast<std::uint64_t>(ranks);
    offsets_.reserve(parts + 1);
    offsets_.push_back(0);
    for (std::uint64_t part = 0; part < parts; ++part) {
      const std::uint64_t even = total / parts + (part < total % parts ? 1 : 0);
      offsets_.push_back(offsets_.back() + (counts.empty() ? even : counts[part]) * element_size);
    }
  }

  [[nodiscard]] std::uint64_t offset(int rank) const {
    return offsets_[static_cast<std::size_t>(rank)];
  }
  [[nodiscard]] std::uint64_t size(int rank) const { return offset(rank + 1) - offset(rank); }

 private:
  std::vector<std::uint64_t> offsets_;
};

}  // namespace rw

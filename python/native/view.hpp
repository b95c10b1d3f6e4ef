#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "engine/range.hpp"

namespace rw::python {

using sim::Range;

/// A tensor's elements in memory. Python describes it as one array of integers: the address, the
/// size of an element, the number of dimensions, the extents, and the strides in elements.
class View {
 public:
  explicit View(const std::int64_t* description);
  /// Single bytes.
  explicit View(Range range);

  [[nodiscard]] std::size_t element_size() const { return element_size_; }
  /// From its first byte to its last.
  [[nodiscard]] Range bounds() const { return bounds_; }
  [[nodiscard]] bool is_contiguous() const { return outer_.empty(); }

  /// Calls `visit` with each contiguous stretch, in the order of the elements, until it returns
  /// false. True if it never did.
  template <class Visit>
  bool each_stretch(Visit visit) const {
    return bounds_.empty() || walk(outer_, bounds_.begin, visit);
  }

 private:
  struct Dimension {
    std::size_t extent;
    std::size_t stride;  // in bytes
  };

  template <class Visit>
  bool walk(std::span<const Dimension> dimensions, std::uintptr_t at, Visit& visit) const {
    if (dimensions.empty()) return visit(Range{at, at + stretch_});
    for (std::size_t i = 0; i < dimensions.front().extent; ++i) {
      if (!walk(dimensions.subspan(1), at + i * dimensions.front().stride, visit)) return false;
    }
    return true;
  }

  std::size_t element_size_ = 1;
  std::size_t stretch_ = 0;
  std::vector<Dimension> outer_;
  Range bounds_;
};

/// Whether the two share a byte. If `shared` is not null, it gets a flag for each element of
/// `view`.
bool overlap(const View& view, const View& other, std::uint8_t* shared);

}  // namespace rw::python

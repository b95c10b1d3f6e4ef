#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

namespace rw::sim {

/// Bytes in a rank's address space. Only that rank may look at them.
struct Range {
  std::uintptr_t begin = 0;
  std::uintptr_t end = 0;

  static Range of(const void* data, std::uint64_t bytes) {
    const auto address = reinterpret_cast<std::uintptr_t>(data);
    return bytes == 0 ? Range{} : Range{address, address + bytes};
  }

  [[nodiscard]] bool empty() const { return begin == end; }
  [[nodiscard]] std::size_t size() const { return end - begin; }
  [[nodiscard]] std::byte* data() const { return reinterpret_cast<std::byte*>(begin); }

  [[nodiscard]] bool overlaps(Range other) const { return !(*this & other).empty(); }
  [[nodiscard]] bool covers(Range other) const {
    return other.empty() || (begin <= other.begin && other.end <= end);
  }

  Range operator&(Range other) const {
    const Range common{std::max(begin, other.begin), std::min(end, other.end)};
    return common.begin < common.end ? common : Range{};
  }

  /// What lies before and after `other`. Either may be empty.
  [[nodiscard]] std::array<Range, 2> without(Range other) const {
    const Range common = *this & other;
    if (common.empty()) return {*this, {}};
    return {{{begin, common.begin}, {common.end, end}}};
  }
};

/// The memory that an operation uses.
struct Footprint {
  Range input;
  Range output;
  /// The output, less the rank's own part where a gather or the like has it in place.
  std::array<Range, 2> written;

  [[nodiscard]] bool writes_anything() const { return !written[0].empty() || !written[1].empty(); }
  [[nodiscard]] bool writes(Range range) const {
    return written[0].overlaps(range) || written[1].overlaps(range);
  }
  [[nodiscard]] bool writes_all_of(Range range) const {
    return written[0].covers(range) || written[1].covers(range);
  }
  [[nodiscard]] bool uses(Range range) const {
    return input.overlaps(range) || output.overlaps(range);
  }
};

template <class Archive>
void fields(Archive& archive, Range& range) {
  archive(range.begin, range.end);
}

template <class Archive>
void fields(Archive& archive, Footprint& footprint) {
  archive(footprint.input, footprint.output, footprint.written[0], footprint.written[1]);
}

}  // namespace rw::sim

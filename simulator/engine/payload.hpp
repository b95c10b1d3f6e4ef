#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "rankwise/types.h"
#include "support/small_vector.hpp"

namespace rw::sim {

/// Bytes of a payload that were never written, and where they were allocated.
struct Mark {
  std::uint64_t offset = 0;
  std::uint64_t length = 0;
  std::int32_t rank = 0;
  rw_site allocation{};
};

/// The engine's copy of some data. Marks move with their bytes.
struct Payload {
  SmallVector<std::byte, 8> bytes;
  std::vector<Mark> marks;

  void append(const Payload& source, std::uint64_t offset, std::uint64_t length);

  /// Replaces bytes from `at` on, as far as `source` reaches.
  void overwrite(std::uint64_t at, const Payload& source, std::uint64_t offset,
                 std::uint64_t length);

  /// The marks of a part, with offsets that count from its start.
  [[nodiscard]] std::vector<Mark> marks_in(std::uint64_t offset, std::uint64_t length) const;

  [[nodiscard]] bool wholly_marked() const;

 private:
  void take_marks(std::uint64_t at, const std::vector<Mark>& source, std::uint64_t offset,
                  std::uint64_t length);
};

using SharedPayload = std::shared_ptr<const Payload>;

template <class... Arguments>
std::shared_ptr<Payload> make_payload(Arguments&&... arguments) {
  return std::allocate_shared<Payload>(RecyclingAllocator<Payload>(),
                                       std::forward<Arguments>(arguments)...);
}

template <class Archive>
void fields(Archive& archive, Mark& mark) {
  archive(mark.offset, mark.length, mark.rank, mark.allocation);
}

template <class Archive>
void fields(Archive& archive, Payload& payload) {
  archive(payload.bytes, payload.marks);
}

}  // namespace rw::sim

#include "engine/payload.hpp"

#include <algorithm>
#include <utility>

namespace rw::sim {

void Payload::take_marks(std::uint64_t at, const std::vector<Mark>& source, std::uint64_t offset,
                         std::uint64_t length) {
  for (const Mark& mark : source) {
    const std::uint64_t begin = std::max(mark.offset, offset);
    const std::uint64_t end = std::min(mark.offset + mark.length, offset + length);
    if (begin < end)
      marks.push_back({at + begin - offset, end - begin, mark.rank, mark.allocation});
  }
}

void Payload::append(const Payload& source, std::uint64_t offset, std::uint64_t length) {
  take_marks(bytes.size(), source.marks, offset, length);
  const std::byte* first = source.bytes.data() + offset;
  bytes.append(first, first + length);
}

void Payload::overwrite(std::uint64_t at, const Payload& source, std::uint64_t offset,
                        std::uint64_t length) {
  if (offset >= source.bytes.size()) return;
  length = std::min(length, source.bytes.size() - offset);
  std::copy_n(source.bytes.data() + offset, length, bytes.data() + at);
  const std::vector<Mark> before = std::exchange(marks, {});
  take_marks(0, before, 0, at);
  take_marks(at, source.marks, offset, length);
  take_marks(at + length, before, at + length, bytes.size() - at - length);
}

std::vector<Mark> Payload::marks_in(std::uint64_t offset, std::uint64_t length) const {
  Payload part;
  part.take_marks(0, marks, offset, length);
  return std::move(part.marks);
}

bool Payload::wholly_marked() const {
  std::uint64_t marked = 0;
  for (const Mark& mark : marks) marked += mark.length;
  return marked > 0 && marked == bytes.size();
}

}  // namespace rw::sim

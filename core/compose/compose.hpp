// Collectives built from send and recv, on host memory.
#pragma once

#include <cstring>
#include <memory>

#include "dispatch/round.hpp"
#include "dispatch/task.hpp"
#include "support/parts.hpp"
#include "support/vocabulary.hpp"

namespace rw {

/// One rank's view of a collective. It outlives the task that runs it.
struct Composition {
  Round& round;
  const rw_op& op;  // validated; not RW_AVG, and not an all_to_all in place
  int rank;
  int size;

  /// The rank `distance` further round the ring, in either direction.
  [[nodiscard]] int ahead(int distance) const { return ((rank + distance) % size + size) % size; }

  [[nodiscard]] Parts input_parts() const { return parts_of(op.input, op.input_counts); }
  [[nodiscard]] Parts output_parts() const { return parts_of(op.output, op.output_counts); }

 private:
  [[nodiscard]] Parts parts_of(const rw_buffer& buffer, const std::uint64_t* counts) const {
    return {
        {counts, counts == nullptr ? 0 : op.part_count}, buffer.count, size, buffer.element_size};
  }
};

Task compose(const Composition& call);

using Scratch = std::unique_ptr<std::byte[]>;

inline Scratch make_scratch(std::uint64_t bytes) { return Scratch(new std::byte[bytes]); }

/// Does nothing if the bytes are already in place.
inline void place(void* to, const void* from, std::uint64_t bytes) {
  if (bytes > 0 && to != from) std::memcpy(to, from, bytes);
}

}  // namespace rw

// What the algorithms over send and recv work with.
#pragma once

#include <memory>
#include <span>

#include "compose/collective.hpp"
#include "dispatch/round.hpp"
#include "dispatch/task.hpp"
#include "support/small_vector.hpp"

namespace rw {

/// All the memory that a communicator's algorithms use besides the caller's buffers. An area is
/// allocated on first use and kept. There is one for each depth at which algorithms call each
/// other.
class Scratch {
 public:
  static constexpr std::uint64_t area_bytes = 2 * mebibyte;

  std::byte* for_transit() { return area(0); }
  std::byte* for_own_part() { return area(1); }
  std::byte* for_host() { return area(2); }

 private:
  std::byte* area(std::size_t index) {
    if (!areas_[index]) areas_[index] = std::make_unique_for_overwrite<std::byte[]>(area_bytes);
    return areas_[index].get();
  }

  std::array<std::unique_ptr<std::byte[]>, 3> areas_;
};

/// Some ranks of a group, numbered among themselves. It outlives the tasks that use it.
struct Team {
  Round& round;
  Scratch& scratch;
  int rank;
  int size;
  std::span<const int> members;  // their ranks in the group; empty if they are all of it

  /// The rank `distance` further round the ring, in either direction.
  [[nodiscard]] int ahead(int distance) const { return ((rank + distance) % size + size) % size; }

  void send(int to, const void* data, std::uint64_t bytes) const {
    round.send(in_group(to), data, bytes);
  }
  void recv(int from, void* data, std::uint64_t bytes) const {
    round.recv(in_group(from), data, bytes);
  }
  [[nodiscard]] Round::Awaiter run() const { return round.run(); }

 private:
  [[nodiscard]] int in_group(int member) const {
    return members.empty() ? member : members[static_cast<std::size_t>(member)];
  }
};

/// A buffer's division into one part a rank, in bytes.
class Cuts {
 public:
  /// By `counts`, or if there are none, `bytes` in whole elements as evenly as they go.
  Cuts(std::uint64_t bytes, std::uint64_t element_size, int parts,
       const std::uint64_t* counts = nullptr)
      : parts_(parts), element_size_(element_size) {
    if (counts != nullptr) {
      list([&](int part) { return counts[part] * element_size; });
      return;
    }
    least_ = bytes / element_size / static_cast<std::uint64_t>(parts);
    longer_ = bytes / element_size % static_cast<std::uint64_t>(parts);
    longest_ = size(0);
  }

  template <class SizeOf>
  Cuts(int parts, SizeOf size_of) : parts_(parts) {
    list(size_of);
  }

  static Cuts of_input(const Collective& call, int parts) {
    return {call.input_bytes, call.element_size, parts, call.input_counts};
  }
  static Cuts of_output(const Collective& call, int parts) {
    return {call.output_bytes, call.element_size, parts, call.output_counts};
  }

  [[nodiscard]] std::uint64_t offset(int part) const {
    const auto index = static_cast<std::uint64_t>(part);
    if (!offsets_.empty()) return offsets_[index];
    return (index * least_ + std::min(index, longer_)) * element_size_;
  }

  /// Of `count` parts together.
  [[nodiscard]] std::uint64_t size(int first, int count = 1) const {
    return offset(first + count) - offset(first);
  }
  [[nodiscard]] std::uint64_t total() const { return offset(parts_); }
  [[nodiscard]] std::uint64_t longest() const { return longest_; }

 private:
  template <class SizeOf>
  void list(SizeOf size_of) {
    offsets_.resize(static_cast<std::size_t>(parts_) + 1);
    std::uint64_t* next = offsets_.data();
    *next = 0;
    for (int part = 0; part < parts_; ++part, ++next) {
      const std::uint64_t bytes = size_of(part);
      next[1] = next[0] + bytes;
      longest_ = std::max(longest_, bytes);
    }
  }

  int parts_;
  std::uint64_t element_size_ = 1;
  std::uint64_t least_ = 0;   // elements in each even part
  std::uint64_t longer_ = 0;  // how many have one more
  std::uint64_t longest_ = 0;
  SmallVector<std::uint64_t, 17> offsets_;  // empty if the parts are even
};

}  // namespace rw

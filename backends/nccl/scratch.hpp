#pragma once

#include <algorithm>
#include <cstddef>
#include <utility>
#include <vector>

#include "memory.hpp"

namespace rw::nccl_backend {

/// A group's own device memory. None is freed before the group is, since work on a stream or in a
/// graph may still use it.
class Scratch {
 public:
  explicit Scratch(DeviceMemory& memory) : memory_(memory) {}
  ~Scratch() {
    for (const Block& block : blocks_) memory_.release(block.data, block.bytes);
  }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;

  /// Never handed out again.
  std::byte* lasting(std::uint64_t bytes) {
    blocks_.reserve(blocks_.size() + 1);
    return blocks_.emplace_back(Block{static_cast<std::byte*>(memory_.allocate(bytes)), bytes})
        .data;
  }

  /// Later batches reuse it, which is safe as a group's batches run one after another.
  std::byte* for_batch(std::uint64_t batch, std::uint64_t bytes) {
    if (std::exchange(batch_, batch) != batch) used_ = 0;
    bytes = (bytes + alignment - 1) / alignment * alignment;
    if (used_ + bytes > reused_.bytes) {
      const std::uint64_t larger = std::max(used_ + bytes, 2 * reused_.bytes);
      reused_ = {lasting(larger), larger};
      used_ = 0;
    }
    return reused_.data + std::exchange(used_, used_ + bytes);
  }

 private:
  static constexpr std::uint64_t alignment = 256;

  struct Block {
    std::byte* data = nullptr;
    std::uint64_t bytes = 0;
  };

  DeviceMemory& memory_;
  std::vector<Block> blocks_;
  Block reused_;
  std::uint64_t batch_ = 0;
  std::uint64_t used_ = 0;
};

}  // namespace rw::nccl_backend

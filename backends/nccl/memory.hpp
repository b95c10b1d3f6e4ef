// Device memory for the library's arrays.
#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <mutex>

#include "device.hpp"

namespace rw::nccl_backend {

/// One device's allocator. `cudaFree` waits for every kernel on the device, and NCCL's wait for
/// other ranks, so freed blocks are kept for reuse and given back only while nothing is pending.
class DeviceMemory {
 public:
  /// Lasts until the process ends, as arrays may.
  static DeviceMemory& of(int device);

  explicit DeviceMemory(int device) : device_(device) {}

  void* allocate(std::uint64_t bytes);
  void release(void* block, std::uint64_t bytes) noexcept;

  /// Blocks until the bytes are there.
  void copy(void* to, const void* from, std::uint64_t bytes);

  void group_opened() { ++open_groups_; }
  void group_closed() noexcept;

  /// How many of the device's groups have operations pending.
  std::atomic<int> busy_groups = 0;

 private:
  void trim(std::uint64_t most_kept) noexcept;
  [[nodiscard]] Error out_of_memory(std::uint64_t bytes) const;

  int device_;
  std::atomic<int> open_groups_ = 0;
  std::mutex mutex_;
  std::multimap<std::uint64_t, void*> kept_;  // by size
  std::uint64_t kept_bytes_ = 0;
  Stream copies_;
};

struct Place {
  rw_memory memory = RW_MEMORY_HOST;
  int device = 0;
  bool is_managed = false;  // and so usable from any device
};

Place place_of(const void* pointer);

/// Between any two kinds of memory. Blocks, but not for pending operations.
void copy(void* to, const void* from, std::uint64_t bytes);

}  // namespace rw::nccl_backend

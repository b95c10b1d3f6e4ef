#include "memory.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

namespace rw::nccl_backend {
namespace {

constexpr std::uint64_t mebibyte = 1 << 20;
constexpr std::uint64_t most_kept_when_idle = 32 * mebibyte;

// Few sizes, so that a kept block is likely to fit.
std::uint64_t block_size_for(std::uint64_t bytes) {
  constexpr std::uint64_t smallest = 512;
  constexpr std::uint64_t page = 2 * mebibyte;
  return bytes < page ? std::bit_ceil(std::max(bytes, smallest)) : (bytes + page - 1) / page * page;
}

}  // namespace

DeviceMemory& DeviceMemory::of(int device) {
  static std::mutex mutex;
  static auto& all = *new std::map<int, DeviceMemory>;
  const std::lock_guard lock(mutex);
  return all.try_emplace(device, device).first->second;
}

void* DeviceMemory::allocate(std::uint64_t bytes) {
  const std::uint64_t size = block_size_for(bytes);
  {
    const std::lock_guard lock(mutex_);
    if (const auto node = kept_.extract(size)) {
      kept_bytes_ -= size;
      return node.mapped();
    }
  }
  const DeviceScope scope(device_);
  const OutsideCapture outside;
  void* block = nullptr;
  cudaError_t result = cudaMalloc(&block, size);
  if (result == cudaErrorMemoryAllocation) {
    cudaGetLastError();
    trim(0);
    result = cudaMalloc(&block, size);
  }
  if (result == cudaErrorMemoryAllocation) throw out_of_memory(bytes);
  check(result, "allocating an array");
  return block;
}

Error DeviceMemory::out_of_memory(std::uint64_t bytes) const {
  cudaGetLastError();
  std::size_t free = 0;
  std::size_t total = 0;
  cudaMemGetInfo(&free, &total);
  return {RW_ERROR_OUT_OF_MEMORY,
          "GPU " + std::to_string(device_) + " is out of memory: " + std::to_string(bytes) +
              " bytes were asked for, and " + std::to_string(free) + " of " +
              std::to_string(total) + " are free; check the array's shape, or free others"};
}

void DeviceMemory::release(void* block, std::uint64_t bytes) noexcept {
  {
    const std::lock_guard lock(mutex_);
    kept_.emplace(block_size_for(bytes), block);
    kept_bytes_ += block_size_for(bytes);
  }
  trim(open_groups_ > 0 ? most_kept_when_idle : 0);
}

void DeviceMemory::group_closed() noexcept {
  if (--open_groups_ == 0) trim(0);
}

void DeviceMemory::trim(std::uint64_t most_kept) noexcept {
  while (busy_groups == 0) {
    std::unique_lock lock(mutex_);
    if (kept_bytes_ <= most_kept) return;
    const auto largest = kept_.extract(std::prev(kept_.end()));
    kept_bytes_ -= largest.key();
    lock.unlock();
    // It fails only if the context has gone, and its memory with it.
    services->free_error(guarded([&] {
      const DeviceScope scope(device_);
      const OutsideCapture outside;
      check(cudaFree(largest.mapped()), "freeing an array");
    }));
  }
}

void DeviceMemory::copy(void* to, const void* from, std::uint64_t bytes) {
  const DeviceScope scope(device_);
  const OutsideCapture outside;
  {
    const std::lock_guard lock(mutex_);
    if (!copies_) copies_ = make_stream();
  }
  check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, copies_.get()), "copying an array");
  check(cudaStreamSynchronize(copies_.get()), "copying an array");
}

Place place_of(const void* pointer) {
  cudaPointerAttributes attributes{};
  check(cudaPointerGetAttributes(&attributes, pointer), "finding where a buffer is");
  const bool is_managed = attributes.type == cudaMemoryTypeManaged;
  if (attributes.type != cudaMemoryTypeDevice && !is_managed) return {};
  return {RW_MEMORY_DEVICE, attributes.device, is_managed};
}

void copy(void* to, const void* from, std::uint64_t bytes) {
  for (const void* pointer : {static_cast<const void*>(to), from}) {
    const Place place = place_of(pointer);
    if (place.memory != RW_MEMORY_DEVICE) continue;
    return DeviceMemory::of(place.device).copy(to, from, bytes);
  }
  std::memmove(to, from, bytes);
}

}  // namespace rw::nccl_backend

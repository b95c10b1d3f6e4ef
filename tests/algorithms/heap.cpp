#include "heap.hpp"

#include <pthread.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <cstdlib>
#include <new>
#include <string_view>

namespace {

std::atomic<std::uint64_t> total = 0;

}  // namespace

std::uint64_t test::bytes_allocated() { return total; }

#ifdef RANKWISE_SANITIZED
const bool test::heap_is_counted = false;
#else
const bool test::heap_is_counted = true;

namespace {

// It allocates on its own clock, whatever the ranks call.
bool is_control_thread() {
  std::array<char, 16> name{};
  pthread_getname_np(pthread_self(), name.data(), name.size());
  return std::string_view(name.data()) == "rankwise-links";
}

}  // namespace

void* operator new(std::size_t bytes, std::align_val_t alignment) {
  if (!is_control_thread()) total += bytes;
  void* memory = nullptr;
  const std::size_t boundary = std::max(static_cast<std::size_t>(alignment), sizeof memory);
  if (posix_memalign(&memory, boundary, bytes) != 0) throw std::bad_alloc();
  return memory;
}

void* operator new(std::size_t bytes) {
  return operator new (bytes, std::align_val_t{alignof(std::max_align_t)});
}

void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, std::size_t /*bytes*/) noexcept { std::free(memory); }
#endif

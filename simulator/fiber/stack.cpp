#include "fiber/stack.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <fstream>

#include "support/failure.hpp"
#include "support/text.hpp"

// Null unless the program uses a sanitizer, which it may without this library being built with it.
extern "C" {
[[gnu::weak]] void __asan_unpoison_memory_region(const volatile void* address, std::size_t bytes);
[[gnu::weak]] void __lsan_register_root_region(const void* address, std::size_t bytes);
}

namespace rw::sim {
namespace {

constexpr std::size_t kib = 1024;
constexpr std::size_t reserve_bytes = 64 * kib;
constexpr std::size_t most_spares = 64;

// No frame that fits a thread's stack steps over the wide one. It would cost a large job page
// tables.
std::size_t guard_bytes_for(std::size_t count) { return count <= 256 ? 8 * kib * kib : 128 * kib; }

// What one run left on a stack must not show in the next. Most use only the part that is kept.
void clear(std::byte* bottom, std::byte* top) {
  static const auto kept = std::max(16 * kib, static_cast<std::size_t>(sysconf(_SC_PAGESIZE)));
  std::memset(top - kept, 0, kept);
  madvise(bottom, static_cast<std::size_t>(top - bottom) - kept, MADV_DONTNEED);
}

// It takes a stack's dead frames for freed memory, and would object to their being cleared.
bool is_under_valgrind() {
  static const bool is =
      or_empty(std::getenv("LD_PRELOAD")).find("vgpreload_memcheck") != std::string_view::npos;
  return is;
}

}  // namespace

struct Stack::Spares {
  ~Spares() { drop(); }

  void drop() {
    for (; count > 0; --count) munmap(mappings[count - 1].begin, mappings[count - 1].bytes);
  }

  static Spares& of_thread() {
    thread_local Spares spares;
    return spares;
  }

  std::array<Mapping, most_spares> mappings;
  std::size_t count = 0;
};

Stack::Stack(std::size_t bytes, std::size_t count) {
  const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  mapping_.guard_bytes = guard_bytes_for(count);
  mapping_.bytes = mapping_.guard_bytes + (bytes / page + 2) * page;
  Spares& spares = Spares::of_thread();
  if (spares.count > 0) {
    const Mapping& spare = spares.mappings[spares.count - 1];
    if (spare.bytes == mapping_.bytes && spare.guard_bytes == mapping_.guard_bytes) {
      mapping_ = spares.mappings[--spares.count];
      return;
    }
    spares.drop();
  }
  void* begin = mmap(nullptr, mapping_.bytes, PROT_NONE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
  if (begin != MAP_FAILED) {
    mapping_.begin = static_cast<std::byte*>(begin);
    if (mprotect(bottom(), mapping_.bytes - mapping_.guard_bytes, PROT_READ | PROT_WRITE) == 0)
      return;
    munmap(begin, mapping_.bytes);
  }
  fail(RW_ERROR_OUT_OF_MEMORY,
       "no room for {} stacks; use fewer ranks or a smaller stack_bytes, or raise vm.max_map_count",
       count);
}

Stack::~Stack() {
  std::byte* const lowest = has_reserve_ ? bottom() : bottom() - reserve_bytes;
  const auto bytes = static_cast<std::size_t>(top() - lowest);
  if (__asan_unpoison_memory_region != nullptr) __asan_unpoison_memory_region(lowest, bytes);
  // The report says what happened, so what its frames hold need not fail the test as a leak too.
  if (is_abandoned_ && __lsan_register_root_region != nullptr) {
    __lsan_register_root_region(lowest, bytes);
    return;
  }
  Spares& spares = Spares::of_thread();
  if (has_reserve_ && spares.count < most_spares && !is_under_valgrind()) {
    clear(bottom(), top());
    spares.mappings[spares.count++] = mapping_;
  } else {
    munmap(mapping_.begin, mapping_.bytes);
  }
}

void Stack::require_room_for(std::size_t count) {
  constexpr std::size_t surely_fit = 8192;
  constexpr std::size_t left_to_program = 4096;
  if (count <= surely_fit) return;
  std::size_t mappings = 0;
  if (!(std::ifstream("/proc/sys/vm/max_map_count") >> mappings)) return;
  const std::size_t most = (mappings - std::min(mappings, left_to_program)) / 2;
  if (count <= most) return;
  fail(RW_ERROR_INVALID_ARGUMENT,
       "{} ranks were asked for, and this system has room for the stacks of {}: each takes two "
       "mappings, and vm.max_map_count is {}; use fewer ranks, or raise that to {}",
       count, most, mappings, 2 * count + left_to_program);
}

bool Stack::open_reserve(std::uintptr_t address) {
  std::byte* const reserve = bottom() - reserve_bytes;
  if (!has_reserve_ || address - reinterpret_cast<std::uintptr_t>(reserve) >= reserve_bytes) {
    return false;
  }
  has_reserve_ = mprotect(reserve, reserve_bytes, PROT_READ | PROT_WRITE) != 0;
  return !has_reserve_;
}

}  // namespace rw::sim

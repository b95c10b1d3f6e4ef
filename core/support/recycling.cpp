#include "support/recycling.hpp"

#include <utility>

// Null unless the program uses AddressSanitizer.
extern "C" [[gnu::weak]] int __asan_address_is_poisoned(const volatile void* address);

namespace rw {
namespace {

constexpr std::size_t most_kept_bytes = std::size_t{8} << 20;

bool is_sanitized() { return __asan_address_is_poisoned != nullptr; }

}  // namespace

/// Keeps a thread's shelves open until it ends.
struct Recycler::Lease {
  Lease() { shelves_.room = most_kept_bytes / line_bytes; }
  ~Lease() {
    shelves_.room = 0;
    for (Block*& first : shelves_.by_lines) {
      while (first != nullptr) free_for_good(std::exchange(first, first->next), line_bytes);
    }
  }
};

void* Recycler::allocate_afresh(std::size_t bytes) {
  if (is_sanitized() || lines_for(bytes) > most_lines) return ::operator new(bytes);
  thread_local const Lease lease;
  return ::operator new (lines_for(bytes) * line_bytes, std::align_val_t{line_bytes});
}

void Recycler::free_for_good(void* memory, std::size_t bytes) noexcept {
  if (is_sanitized() || lines_for(bytes) > most_lines) return ::operator delete(memory);
  ::operator delete (memory, std::align_val_t{line_bytes});
}

}  // namespace rw

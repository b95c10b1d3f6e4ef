// Memory for the small objects that every call makes and drops. A thread keeps the blocks that it
// frees, up to a limit, and hands them out again. Under AddressSanitizer it keeps none.
#pragma once

#include <array>
#include <cstddef>
#include <new>

#include "support/prefetch.hpp"

namespace rw {

class Recycler {
 public:
  [[nodiscard]] static void* allocate(std::size_t bytes) {
    Shelves& shelves = shelves_;
    const std::size_t lines = lines_for(bytes);
    if (lines > most_lines || shelves.by_lines[lines] == nullptr) return allocate_afresh(bytes);
    Block* block = shelves.by_lines[lines];
    shelves.by_lines[lines] = block->next;
    shelves.room += lines;
    return block;
  }

  /// From any thread. `bytes` is what was asked for.
  static void free(void* memory, std::size_t bytes) noexcept {
    Shelves& shelves = shelves_;
    const std::size_t lines = lines_for(bytes);
    if (lines > most_lines || lines > shelves.room) return free_for_good(memory, bytes);
    shelves.by_lines[lines] = new (memory) Block{shelves.by_lines[lines]};
    shelves.room -= lines;
  }

 private:
  static constexpr std::size_t line_bytes = cache_line_bytes;
  static constexpr std::size_t most_lines = 64;

  struct Block {
    Block* next;
  };

  struct Shelves {
    std::array<Block*, most_lines + 1> by_lines;
    std::size_t room;  // in lines; none before the thread first allocates, or once it is ending
  };

  struct Lease;

  static constexpr std::size_t lines_for(std::size_t bytes) { return (bytes - 1) / line_bytes + 1; }
  [[gnu::cold]] static void* allocate_afresh(std::size_t bytes);
  [[gnu::cold]] static void free_for_good(void* memory, std::size_t bytes) noexcept;

  static inline constinit thread_local Shelves shelves_{};
};

/// A base for a final class whose objects `new` should take from the recycler.
struct Recycled {
  // NOLINTNEXTLINE(misc-new-delete-overloads): it overlooks the sized form
  static void* operator new(std::size_t bytes) { return Recycler::allocate(bytes); }
  static void operator delete(void* memory, std::size_t bytes) { Recycler::free(memory, bytes); }
};

template <class T>
struct RecyclingAllocator {
  using value_type = T;

  RecyclingAllocator() = default;
  template <class Other>
  RecyclingAllocator(const RecyclingAllocator<Other>&) {}

  T* allocate(std::size_t count) {
    return static_cast<T*>(Recycler::allocate(count * element_bytes));
  }
  void deallocate(T* first, std::size_t count) { Recycler::free(first, count * element_bytes); }

  bool operator==(const RecyclingAllocator&) const = default;

 private:
  static constexpr std::size_t element_bytes = sizeof(T);  // NOLINT(bugprone-sizeof-expression)
};

}  // namespace rw

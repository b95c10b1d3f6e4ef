// Preloaded by `rankwise sim`: fills what `malloc` and `new` give with the never-written pattern.
// Each function passes the call on to the next definition, so other allocators keep working.
#include <dlfcn.h>
#include <link.h>
#include <malloc.h>
#include <sys/auxv.h>
#include <unwind.h>

#include <cstdlib>
#include <new>
#include <span>
#include <utility>

#include "heap/allocations.hpp"
#include "rank/filling.hpp"

#define VISIBLE [[gnu::visibility("default")]]
#define CALLER reinterpret_cast<std::uintptr_t>(__builtin_return_address(0))

// Null outside Python. A `dlsym` that fails leaves a message, which the first `free` would free
// while it looks up the next `free`.
extern "C" VISIBLE [[gnu::weak]] int Py_IsInitialized();  // NOLINT(readability-identifier-naming)

namespace {

using namespace rw;

constexpr std::size_t least_tracked = 4;
// Filling commits every page, and programs reserve larger blocks that they never touch.
constexpr std::size_t most_tracked = std::size_t{256} << 20;

// Set inside the next `new`, so that its `malloc` is not blamed on the C++ library.
[[gnu::tls_model("initial-exec")]] thread_local bool inside_new = false;

// Not before this library has started, as a sanitizer allocates before locks work. Never in Python,
// whose ranks track their tensors themselves.
bool is_on = false;
constinit sim::Filling filling;

template <class Function>
Function* next(Function*& cache, const char* name) {
  Function* function = __atomic_load_n(&cache, __ATOMIC_RELAXED);
  if (function == nullptr) {
    function = reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
    __atomic_store_n(&cache, function, __ATOMIC_RELAXED);
  }
  return function;
}

// Looked up before anything can be freed, since `dlsym` frees its last error and would recurse.
void (*next_free)(void*) = nullptr;

sim::Range dynamic_loader;

// Such calls are passed on as tail calls: LeakSanitizer excuses the loader's blocks by their
// caller. The compiler makes one only through a pointer that is `noexcept`.
bool is_left_alone(std::uintptr_t caller) {
  return !is_on || dynamic_loader.covers({caller, caller + 1});
}

int find_dynamic_loader(dl_phdr_info* object, std::size_t, void*) {
  if (object->dlpi_addr == 0 || object->dlpi_addr != getauxval(AT_BASE)) return 0;
  dynamic_loader = {object->dlpi_addr, object->dlpi_addr};
  for (const auto& segment : std::span(object->dlpi_phdr, object->dlpi_phnum)) {
    dynamic_loader.end = std::max<std::uintptr_t>(
        dynamic_loader.end, object->dlpi_addr + segment.p_vaddr + segment.p_memsz);
  }
  return 1;
}

bool is_tracked(const void* memory, std::size_t bytes) {
  return memory != nullptr && bytes >= least_tracked && bytes <= most_tracked && !inside_new &&
         is_on;
}

void mark(void* memory, std::size_t written, heap::Allocation allocation) {
  const bool is_refilled = filling.is_set() && filling.covers(heap::key_of(allocation.stamp));
  sim::fill(sim::Range::of(static_cast<std::byte*>(memory) + written, allocation.bytes - written),
            is_refilled ? 0x0101'0101U * static_cast<std::uint32_t>(filling.byte)
                        : sim::unwritten_tag | allocation.stamp);
  heap::remember(memory, allocation);
}

void* fresh(void* memory, std::size_t bytes, const heap::Frames& frames) {
  if (is_tracked(memory, bytes)) mark(memory, 0, {bytes, heap::stamp_for(frames)});
  return memory;
}

// For array new, which often comes through make_unique_for_overwrite and is rare enough to unwind.
heap::Frames frames_from(std::uintptr_t caller) {
  struct Walk {
    heap::Frames frames;
    std::size_t count;
  } walk{{caller}, 0};
  if (!is_on) return walk.frames;
  _Unwind_Backtrace(
      [](_Unwind_Context* context, void* argument) {
        Walk& state = *static_cast<Walk*>(argument);
        const std::uintptr_t address = _Unwind_GetIP(context);
        if (state.count > 0 || address == state.frames[0]) state.frames[state.count++] = address;
        return state.count < state.frames.size() ? _URC_NO_REASON : _URC_END_OF_STACK;
      },
      &walk);
  return walk.frames;
}

template <class... Arguments>
void* next_new(void* (*&cache)(Arguments...), const char* name, Arguments... arguments) {
  struct Inside {
    bool outer = std::exchange(inside_new, true);
    ~Inside() { inside_new = outer; }
  } inside;
  return next(cache, name)(arguments...);
}

[[gnu::constructor]] void start() {
  heap::guard_against_fork();
  dl_iterate_phdr(find_dynamic_loader, nullptr);
  filling = sim::Filling::from_environment();
  is_on = Py_IsInitialized == nullptr;
}

}  // namespace

extern "C" {

VISIBLE extern const rw_heap_tracker rankwise_heap_tracker{heap::stamp_at, heap::frames_of,
                                                           heap::key_of};

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the C library's are reserved

VISIBLE void* malloc(std::size_t bytes) noexcept {
  static void* (*cache)(std::size_t) noexcept;
  next(next_free, "free");
  if (is_left_alone(CALLER)) return next(cache, "malloc")(bytes);
  return fresh(next(cache, "malloc")(bytes), bytes, {CALLER});
}

VISIBLE void* aligned_alloc(std::size_t alignment, std::size_t bytes) noexcept {
  static void* (*cache)(std::size_t, std::size_t);
  return fresh(next(cache, "aligned_alloc")(alignment, bytes), bytes, {CALLER});
}

VISIBLE void* memalign(std::size_t alignment, std::size_t bytes) noexcept {
  static void* (*cache)(std::size_t, std::size_t);
  return fresh(next(cache, "memalign")(alignment, bytes), bytes, {CALLER});
}

VISIBLE int posix_memalign(void** memory, std::size_t alignment, std::size_t bytes) noexcept {
  static int (*cache)(void**, std::size_t, std::size_t);
  const int error = next(cache, "posix_memalign")(memory, alignment, bytes);
  if (error == 0) fresh(*memory, bytes, {CALLER});
  return error;
}

// Grants no more than was asked for, since `realloc` marks whatever lies beyond that.
VISIBLE std::size_t malloc_usable_size(void* memory) noexcept {
  static std::size_t (*cache)(void*);
  const heap::Allocation tracked = is_on ? heap::recall(memory) : heap::Allocation();
  return tracked.stamp != 0 ? tracked.bytes : next(cache, "malloc_usable_size")(memory);
}

VISIBLE void* realloc(void* memory, std::size_t bytes) noexcept {
  static void* (*cache)(void*, std::size_t) noexcept;
  if (is_left_alone(CALLER)) return next(cache, "realloc")(memory, bytes);
  const heap::Allocation before = memory == nullptr ? heap::Allocation() : heap::forget(memory);
  const std::size_t kept =
      before.stamp != 0 || memory == nullptr ? before.bytes : malloc_usable_size(memory);
  void* moved = next(cache, "realloc")(memory, bytes);
  if (is_tracked(moved, bytes)) {
    mark(moved, std::min(kept, bytes), {bytes, heap::stamp_for({CALLER})});
  } else if (moved == nullptr && bytes > 0 && before.stamp != 0) {
    heap::remember(memory, before);
  }
  return moved;
}

VISIBLE void free(void* memory) noexcept {
  if (memory == nullptr) return;
  if (is_on) heap::forget(memory);
  next(next_free, "free")(memory);
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)

}  // extern "C"

// `delete` needs no twin: it ends in `free`. The names are those of a 64-bit size_t.
// NOLINTBEGIN(misc-new-delete-overloads)

VISIBLE void* operator new(std::size_t bytes) {
  static void* (*cache)(std::size_t);
  return fresh(next_new(cache, "_Znwm", bytes), bytes, {CALLER});
}

VISIBLE void* operator new[](std::size_t bytes) {
  static void* (*cache)(std::size_t);
  return fresh(next_new(cache, "_Znam", bytes), bytes, frames_from(CALLER));
}

VISIBLE void* operator new(std::size_t bytes, std::align_val_t alignment) {
  static void* (*cache)(std::size_t, std::align_val_t);
  return fresh(next_new(cache, "_ZnwmSt11align_val_t", bytes, alignment), bytes, {CALLER});
}

VISIBLE void* operator new[](std::size_t bytes, std::align_val_t alignment) {
  static void* (*cache)(std::size_t, std::align_val_t);
  return fresh(next_new(cache, "_ZnamSt11align_val_t", bytes, alignment), bytes,
               frames_from(CALLER));
}

// NOLINTEND(misc-new-delete-overloads)

// Stands in front of PyTorch's CPU allocator, which every way to make a tensor ends in. It takes
// effect by being loaded, with global symbols, before PyTorch is.
#include <dlfcn.h>

#include <cstring>

#include "memory.hpp"

namespace rw::python {
namespace {

/// What a thread's allocations start as. Python sets it around each call.
enum class Start : std::int32_t { as_found, marked, zeros };

thread_local Start start = Start::as_found;

/// Gives the origin for the user's current line.
std::atomic<OriginId (*)()> find_origin = nullptr;

template <class Function>
Function* of_pytorch(const char* symbol) {
  // It is loaded, or nothing would call the functions below.
  return reinterpret_cast<Function*>(dlsym(dlopen("libc10.so", RTLD_LAZY | RTLD_NOLOAD), symbol));
}

void release(void* data) {
  static const auto next = of_pytorch<void(void*)>("_ZN3c108free_cpuEPv");
  next(data);
}

void mark(Range allocation, OriginId origin) {
  if (origin == 0) return;
  Memory& all = memory();
  if (all.filling.is_set()) {
    const std::lock_guard lock(all.mutex);
    if (all.filled.fill(allocation, all.filling, all.origins[origin].allocation)) return;
  }
  sim::fill(allocation, Origins::pattern_of(origin));
  const std::lock_guard lock(all.mutex);
  all.tidy(&all.add_shadow(allocation, origin));
}

// False if an operation still uses it. As with CUDA's allocator, it is then freed later.
bool forget(std::uintptr_t address) {
  Memory& all = memory();
  if (!all.has_entries) return true;
  const std::lock_guard lock(all.mutex);
  if (const auto pin = all.pins.find(address); pin != all.pins.end()) {
    pin->second.freed = true;
    return false;
  }
  all.shadows.erase(address);
  all.tidy(nullptr);
  return true;
}

}  // namespace
}  // namespace rw::python

using namespace rw::python;

namespace c10 {

RW_EXPORT void* alloc_cpu(std::size_t bytes) {
  static const auto next = of_pytorch<void*(std::size_t)>("_ZN3c109alloc_cpuEm");
  void* data = next(bytes);
  if (data == nullptr || start == Start::as_found) return data;
  if (start == Start::zeros) return std::memset(data, 0, bytes);
  if (const auto find = find_origin.load()) mark(Range::of(data, bytes), find());
  return data;
}

RW_EXPORT void free_cpu(void* data) {
  if (forget(reinterpret_cast<std::uintptr_t>(data))) release(data);
}

}  // namespace c10

extern "C" {

RW_EXPORT void* rwpy_start_of_thread() { return &start; }

RW_EXPORT void rwpy_set_origin_finder(OriginId (*find)()) { find_origin = find; }

/// Call it once the process has its own environment, and before it has other threads.
RW_EXPORT void rwpy_read_filling() { memory().filling = rw::sim::Filling::from_environment(); }

/// For fresh memory of another allocator.
RW_EXPORT void rwpy_mark_foreign(void* data, std::size_t bytes, OriginId origin) {
  mark(Range::of(data, bytes), origin);
}

RW_EXPORT void rwpy_forget_foreign(std::uintptr_t address) {
  const std::lock_guard lock(memory().mutex);
  memory().shadows.erase(address);
  memory().tidy(nullptr);
}

/// Keeps a storage's memory until `rwpy_unpin`, even if the program resizes it.
RW_EXPORT void rwpy_pin(std::uintptr_t storage, std::size_t bytes, bool may_mark) {
  Memory& all = memory();
  const std::lock_guard lock(all.mutex);
  Memory::Pin& pin = all.pins[storage];
  pin = {std::max(pin.bytes, bytes), pin.users + 1, may_mark, pin.freed};
  all.tidy(nullptr);
}

RW_EXPORT void rwpy_unpin(void* storage) {
  Memory& all = memory();
  {
    const std::lock_guard lock(all.mutex);
    const auto pin = all.pins.find(reinterpret_cast<std::uintptr_t>(storage));
    if (--pin->second.users > 0) return;
    const bool freed = pin->second.freed;
    all.pins.erase(pin);
    all.tidy(nullptr);
    if (!freed) return;
  }
  c10::free_cpu(storage);
}
}

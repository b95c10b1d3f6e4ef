#include "fiber/fiber.hpp"

#include <cxxabi.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>

#include "support/failure.hpp"

// AddressSanitizer must be told of each switch. These are null unless the program uses it, which it
// may without this library being built with it.
extern "C" {
[[gnu::weak]] void __sanitizer_start_switch_fiber(void** saved, const void* stack,
                                                  std::size_t bytes);
[[gnu::weak]] void __sanitizer_finish_switch_fiber(void* saved, const void** stack,
                                                   std::size_t* bytes);
[[gnu::weak]] void __asan_unpoison_memory_region(const volatile void* address, std::size_t bytes);
}

namespace rw::sim {
namespace {

namespace context = boost::context;

void leaving_for(void** saved, const void* stack, std::size_t bytes) {
  if (__sanitizer_start_switch_fiber != nullptr)
    __sanitizer_start_switch_fiber(saved, stack, bytes);
}

void arrived(void* saved, const void** from_stack, std::size_t* from_bytes) {
  if (__sanitizer_finish_switch_fiber != nullptr)
    __sanitizer_finish_switch_fiber(saved, from_stack, from_bytes);
}

struct KeepStack {
  void deallocate(context::stack_context&) noexcept {}
};

}  // namespace

Fiber::Fiber(std::size_t stack_bytes, std::size_t index, std::function<void()> body)
    : body_(std::move(body)) {
  const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  const std::size_t guard = 16 * page;  // wide, so that a large frame does not step over it
  mapping_bytes_ = guard + (stack_bytes / page + 2) * page;
  void* mapping = mmap(nullptr, mapping_bytes_, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (mapping == MAP_FAILED || mprotect(mapping, guard, PROT_NONE) != 0) {
    if (mapping != MAP_FAILED) munmap(mapping, mapping_bytes_);
    fail(RW_ERROR_OUT_OF_MEMORY,
         "no room for the stack of rank {}; use fewer ranks or a smaller stack_bytes, or raise "
         "vm.max_map_count",
         index);
  }
  mapping_ = static_cast<std::byte*>(mapping);
  context::stack_context stack;
  stack.size = mapping_bytes_ - guard - index * 256 % page;
  stack.sp = mapping_ + guard + stack.size;
  new (&self_)
      context::fiber(std::allocator_arg, context::preallocated(stack.sp, stack.size, stack),
                     KeepStack(), [this](context::fiber&& resumer) {
                       resumer_ = std::move(resumer);
                       arrived(nullptr, &resumer_stack_, &resumer_stack_bytes_);
                       body_();
                       ended_ = true;
                       // Never resumed, so that no frame returns after the last switch.
                       leaving_for(nullptr, resumer_stack_, resumer_stack_bytes_);
                       return std::move(resumer_).resume();
                     });
}

Fiber::~Fiber() {
  if (__asan_unpoison_memory_region != nullptr)
    __asan_unpoison_memory_region(mapping_, mapping_bytes_);
  munmap(mapping_, mapping_bytes_);
}

void Fiber::swap_exceptions() {
  void* runtime = abi::__cxa_get_globals();
  Exceptions theirs;
  std::memcpy(static_cast<void*>(&theirs), runtime, sizeof theirs);
  std::memcpy(runtime, &exceptions_, sizeof exceptions_);
  exceptions_ = theirs;
}

void Fiber::resume() {
  void* saved = nullptr;
  swap_exceptions();
  leaving_for(&saved, mapping_, mapping_bytes_);
  self_ = std::move(self_).resume();
  arrived(saved, nullptr, nullptr);
  swap_exceptions();
}

void Fiber::suspend() {
  void* saved = nullptr;
  leaving_for(&saved, resumer_stack_, resumer_stack_bytes_);
  resumer_ = std::move(resumer_).resume();
  arrived(saved, &resumer_stack_, &resumer_stack_bytes_);
}

}  // namespace rw::sim

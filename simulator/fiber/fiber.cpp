#include "fiber/fiber.hpp"

#include <cxxabi.h>

#include <algorithm>
#include <cstring>

#include "support/prefetch.hpp"

// AddressSanitizer must be told of each switch. These are null unless the program uses it, which it
// may without this library being built with it.
extern "C" {
[[gnu::weak]] void __sanitizer_start_switch_fiber(void** saved, const void* stack,
                                                  std::size_t bytes);
[[gnu::weak]] void __sanitizer_finish_switch_fiber(void* saved, const void** stack,
                                                   std::size_t* bytes);
}

namespace rw::sim {
namespace {

namespace context = boost::context;

// How far past a suspended fiber's frames its saved registers lie, and its next call reaches.
constexpr std::ptrdiff_t switch_bytes = 256;
constexpr std::ptrdiff_t call_bytes = 1280;

struct KeepStack {
  void deallocate(context::stack_context&) noexcept {}
};

}  // namespace

Fiber::Fiber() : context_(), threads_exceptions_(abi::__cxa_get_globals()) {}

Fiber::Fiber(const Stack& memory, std::size_t index, std::function<Fiber&()> body)
    : threads_exceptions_(abi::__cxa_get_globals()),
      body_(std::move(body)),
      stack_(memory.guard()),
      stack_bytes_(static_cast<std::size_t>(memory.top() - memory.guard())) {
  const std::size_t stagger = index * 256 % 4096;
  context::stack_context stack;
  stack.size = static_cast<std::size_t>(memory.top() - memory.bottom()) - stagger;
  stack.sp = memory.top() - stagger;
  new (&context_)
      context::fiber(std::allocator_arg, context::preallocated(stack.sp, stack.size, stack),
                     KeepStack(), [this](context::fiber&& previous) {
                       arrive(std::move(previous), nullptr);
                       outermost_frame_ = static_cast<std::byte*>(__builtin_frame_address(0));
                       Fiber& next = body_();
                       ended_ = true;
                       // Never resumed, so that no frame returns after the last switch.
                       leave_for(next, nullptr);
                       return std::move(next.context_).resume();
                     });
}

void Fiber::leave_for(Fiber& next, void** sanitizer_state) {
  next.previous_ = this;
  std::memcpy(static_cast<void*>(&exceptions_), threads_exceptions_, sizeof exceptions_);
  std::memcpy(threads_exceptions_, &next.exceptions_, sizeof exceptions_);
  if (__sanitizer_start_switch_fiber != nullptr)
    __sanitizer_start_switch_fiber(sanitizer_state, next.stack_, next.stack_bytes_);
}

void Fiber::arrive(context::fiber&& previous, void* sanitizer_state) {
  if (__sanitizer_finish_switch_fiber != nullptr)
    __sanitizer_finish_switch_fiber(sanitizer_state, &previous_->stack_, &previous_->stack_bytes_);
  previous_->context_.swap(previous);
}

void Fiber::switch_to(Fiber& next) {
  if (&next == this) return;
  void* sanitizer_state = nullptr;
  innermost_frame_ = static_cast<std::byte*>(__builtin_frame_address(0));
  leave_for(next, &sanitizer_state);
  // Unlike `resume`, this enters the next fiber by a return. Calls and returns then stay paired,
  // and the processor predicts the way out of a call in which both fibers were blocked.
  context::fiber previous =
      std::move(next.context_).resume_with([](context::fiber&& left) { return std::move(left); });
  arrive(std::move(previous), sanitizer_state);
}

void Fiber::prefetch_pages() const {
  rw::prefetch(innermost_frame_ - call_bytes, 1);
  rw::prefetch(outermost_frame_ - 1, 1);
}

void Fiber::prefetch_frames() const {
  constexpr std::ptrdiff_t most = 4096;
  const std::ptrdiff_t frames = std::min(outermost_frame_ - innermost_frame_, most);
  rw::prefetch(innermost_frame_ - switch_bytes, static_cast<std::size_t>(switch_bytes + frames));
}

void Fiber::prefetch_room() const {
  rw::prefetch(innermost_frame_ - call_bytes, call_bytes - switch_bytes);
}

}  // namespace rw::sim

#pragma once

#include <boost/context/fiber.hpp>
#include <cstddef>
#include <functional>
#include <memory>

#include "fiber/stack.hpp"

namespace rw::sim {

/// A stack, and where its code has got to. The fibers of one thread hand it straight to each other.
class Fiber {
 public:
  /// Stands for the code that is running now, so that others can switch back to it.
  Fiber();
  /// `body` must not throw, and gives the fiber that runs after it. `index` staggers the stacks,
  /// which would share cache sets otherwise.
  Fiber(const Stack& memory, std::size_t index, std::function<Fiber&()> body);
  /// One that has not ended is dropped without unwinding.
  ~Fiber() {}  // NOLINT(modernize-use-equals-default): the union would delete that
  Fiber(const Fiber&) = delete;
  Fiber& operator=(const Fiber&) = delete;

  /// From inside this one. Returns when another switches back to it.
  void switch_to(Fiber& next);

  /// These start to load its stack, in this order, shortly before its turn: the translations of its
  /// addresses, what is in use, and what its next call will use.
  void prefetch_pages() const;
  void prefetch_frames() const;
  void prefetch_room() const;

  [[nodiscard]] bool ended() const { return ended_; }

 private:
  // The C++ runtime's record of the exceptions in flight, which it keeps for each thread.
  struct Exceptions {
    void* caught = nullptr;
    unsigned uncaught = 0;
  };

  void leave_for(Fiber& next, void** sanitizer_state);
  void arrive(boost::context::fiber&& previous, void* sanitizer_state);

  union {
    boost::context::fiber context_;  // in a union so that its destructor, which unwinds, is not run
  };
  Fiber* previous_ = nullptr;
  void* threads_exceptions_;
  Exceptions exceptions_;
  const std::byte* innermost_frame_ = nullptr;
  const std::byte* outermost_frame_ = nullptr;
  bool ended_ = false;
  std::function<Fiber&()> body_;
  const void* stack_ = nullptr;  // as AddressSanitizer knows it
  std::size_t stack_bytes_ = 0;
};

}  // namespace rw::sim

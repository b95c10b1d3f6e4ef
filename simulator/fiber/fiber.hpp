#pragma once

#include <boost/context/fiber.hpp>
#include <cstddef>
#include <functional>
#include <memory>

namespace rw::sim {

/// A function with a stack of its own, which takes turns with the thread that resumes it.
class Fiber {
 public:
  /// `body` must not throw. `index` staggers the stacks, which would share cache sets otherwise.
  Fiber(std::size_t stack_bytes, std::size_t index, std::function<void()> body);
  /// One that has not ended is dropped without unwinding.
  ~Fiber();
  Fiber(const Fiber&) = delete;
  Fiber& operator=(const Fiber&) = delete;

  /// Runs it until it suspends or ends.
  void resume();
  /// From inside it.
  void suspend();

  [[nodiscard]] bool ended() const { return ended_; }

 private:
  // The C++ runtime's record of the exceptions in flight, which it keeps for each thread.
  struct Exceptions {
    void* caught = nullptr;
    unsigned uncaught = 0;
  };

  void swap_exceptions();

  union {
    boost::context::fiber self_;  // in a union so that its destructor, which unwinds, is not run
  };
  boost::context::fiber resumer_;
  Exceptions exceptions_;
  bool ended_ = false;
  std::function<void()> body_;
  std::byte* mapping_ = nullptr;
  std::size_t mapping_bytes_ = 0;
  const void* resumer_stack_ = nullptr;  // for AddressSanitizer
  std::size_t resumer_stack_bytes_ = 0;
};

}  // namespace rw::sim

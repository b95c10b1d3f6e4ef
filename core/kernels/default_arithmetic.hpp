#pragma once

#include <cstdint>

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

namespace rw {

/// While it lives, the thread rounds to nearest, keeps subnormal numbers and traps on nothing.
/// A program may have set otherwise on some of the threads that reduce for it.
class DefaultArithmetic {
 public:
  DefaultArithmetic() {
    if (callers_ != defaults) write(defaults);
  }
  ~DefaultArithmetic() {
    if (callers_ != defaults) write(callers_);
  }
  DefaultArithmetic(const DefaultArithmetic&) = delete;
  DefaultArithmetic& operator=(const DefaultArithmetic&) = delete;

 private:
#if defined(__x86_64__)
  static constexpr std::uint64_t defaults = 0x1f80;
  static constexpr unsigned raised_flags = 0x3f;
  static std::uint64_t read() { return _mm_getcsr() & ~raised_flags; }
  static void write(std::uint64_t mode) {
    _mm_setcsr(static_cast<unsigned>(mode) | (_mm_getcsr() & raised_flags));
  }
#elif defined(__aarch64__)
  static constexpr std::uint64_t defaults = 0;
  static std::uint64_t read() {
    std::uint64_t mode = 0;
    asm volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
  }
  static void write(std::uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode) : "memory"); }
#else
  static constexpr std::uint64_t defaults = 0;
  static std::uint64_t read() { return defaults; }
  static void write(std::uint64_t /*mode*/) {}
#endif

  std::uint64_t callers_ = read();
};

}  // namespace rw

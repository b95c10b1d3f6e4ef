#include "shared/copy.hpp"

#ifdef __x86_64__
#include <emmintrin.h>
#endif

#include "support/wide.hpp"

namespace rw {
namespace {

using HalfLine [[gnu::vector_size(32)]] = std::uint64_t;

inline void copy_line(std::byte* to, const std::byte* from) {
  HalfLine first;
  HalfLine second;
  std::memcpy(&first, from, sizeof first);
  std::memcpy(&second, from + sizeof first, sizeof second);
  std::memcpy(to, &first, sizeof first);
  std::memcpy(to + sizeof first, &second, sizeof second);
  asm("" ::: "memory");  // or the compiler makes a `memcpy` of the loop
}

}  // namespace

RW_WIDE_VECTORS void copy_lines(std::byte* to, const std::byte* from, std::uint64_t bytes) {
  copy_line(to, from);
  std::uint64_t at = 64 - reinterpret_cast<std::uintptr_t>(to) % 64;
  for (; at + 64 <= bytes; at += 64) copy_line(to + at, from + at);
  if (at < bytes) copy_line(to + bytes - 64, from + bytes - 64);
}

void stream_lines(std::byte* to, const std::byte* from, std::uint64_t bytes) {
#ifdef __x86_64__
  std::uint64_t at = -reinterpret_cast<std::uintptr_t>(to) % 64;
  std::memcpy(to, from, at);
  for (; at + 64 <= bytes; at += 64) {
#pragma GCC unroll 4
    for (int quarter = 0; quarter < 4; ++quarter) {
      _mm_stream_si128(reinterpret_cast<__m128i*>(to + at) + quarter,
                       _mm_loadu_si128(reinterpret_cast<const __m128i*>(from + at) + quarter));
    }
  }
  std::memcpy(to + at, from + at, bytes - at);
  _mm_sfence();  // these stores are ordered by nothing else
#else
  copy_lines(to, from, bytes);
#endif
}

}  // namespace rw

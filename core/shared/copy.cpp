#include "shared/copy.hpp"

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

}  // namespace rw

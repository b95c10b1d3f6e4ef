#pragma once

#include <cstddef>
#include <cstdint>

namespace rw {

inline constexpr std::size_t cache_line_bytes = 64;

/// Starts to load memory into the cache. It is only a hint, so any address will do.
inline void prefetch(const void* first, std::size_t bytes) {
  const auto begin = reinterpret_cast<std::uintptr_t>(first);
  for (std::uintptr_t at = begin - begin % cache_line_bytes; at < begin + bytes;
       at += cache_line_bytes) {
    __builtin_prefetch(reinterpret_cast<const void*>(at));
  }
}

template <class T>
void prefetch(const T* object) {
  const auto begin = reinterpret_cast<std::uintptr_t>(object);
#pragma GCC unroll 16
  for (std::size_t at = 0; at < sizeof(T); at += cache_line_bytes) {
    __builtin_prefetch(reinterpret_cast<const void*>(begin + at));
  }
  __builtin_prefetch(reinterpret_cast<const void*>(begin + sizeof(T) - 1));
}

}  // namespace rw

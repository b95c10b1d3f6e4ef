#pragma once

#include <cstdint>
#include <string_view>

namespace rw {

/// The SplitMix64 finaliser. The same on every machine, as ranks compare its results.
constexpr std::uint64_t scramble(std::uint64_t value) {
  value = (value ^ (value >> 30)) * 0xBF58476D1CE4E5B9;
  value = (value ^ (value >> 27)) * 0x94D049BB133111EB;
  return value ^ (value >> 31);
}

template <class... Values>
constexpr std::uint64_t hash_of(Values... values) {
  std::uint64_t hash = 0;
  ((hash = scramble(hash + 0x9E3779B97F4A7C15 + scramble(static_cast<std::uint64_t>(values)))),
   ...);
  return hash;
}

template <class Range>
constexpr std::uint64_t hash_each(const Range& values) {
  std::uint64_t hash = hash_of(values.size());
  for (const auto value : values) hash = hash_of(hash, value);
  return hash;
}

constexpr std::uint64_t hash_text(std::string_view text) {
  std::uint64_t hash = hash_of(text.size());
  for (const char letter : text) hash = hash_of(hash, static_cast<unsigned char>(letter));
  return hash;
}

}  // namespace rw

// The fill of memory that holds no value yet: one 32-bit word, repeated at aligned addresses. Its
// high half says why, and its low half names the line that is to blame.
//
// As float32 and float64 the words are NaNs, whose payload survives arithmetic, so values computed
// from them still name the line. Pending outputs are signalling NaNs, which arithmetic turns quiet,
// so that even `x += 1` shows as a write.
#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <cwchar>

#include "engine/range.hpp"

namespace rw::sim {

inline constexpr std::uint32_t unwritten_tag = 0x7FFA'0000;
inline constexpr std::uint32_t pending_tag = 0x7FB5'0000;
inline constexpr std::uint32_t pending_float64_tag = 0x7FF5'0000;  // also `pending_tag`, quieted
inline constexpr std::uint32_t quiet_pending_float64_tag = 0x7FFD'0000;

inline constexpr std::uint32_t float32_exponent = 0x7F80'0000;
inline constexpr std::uint32_t float64_exponent = 0x7FF0'0000;  // of the high word

/// The low half. The heap tracker gives out those with this bit, and a session the others.
using Stamp = std::uint16_t;
inline constexpr Stamp heap_stamp_bit = 0x8000;
inline constexpr std::uint32_t most_stamps = 0x7000;

/// Spreads stamps out, so that a pattern plus a small integer is not another's, and avoids the
/// round values that a program might choose.
constexpr Stamp nth_stamp(std::uint32_t ordinal, std::uint32_t salt) {
  return static_cast<Stamp>(0x0101 + (ordinal * 0x4537 + salt) % most_stamps);
}

constexpr std::byte pattern_byte(std::uint32_t word, std::uintptr_t address) {
  return static_cast<std::byte>(word >> (8 * (address % 4)));
}

inline Range aligned_words(Range range) {
  const Range words{(range.begin + 3) / 4 * 4, range.end / 4 * 4};
  return words.begin < words.end ? words : Range{};
}

inline void fill(Range range, std::uint32_t word) {
  if (range.empty()) return;
  std::uintptr_t at = range.begin;
  const auto put_byte = [&] { *reinterpret_cast<std::byte*>(at) = pattern_byte(word, at); };
  for (; at < range.end && at % 4 != 0; ++at) put_byte();
  const std::size_t words = (range.end - at) / 4;
  static_assert(sizeof(wchar_t) == sizeof word);
  if (words > 0) std::wmemset(reinterpret_cast<wchar_t*>(at), static_cast<wchar_t>(word), words);
  for (at += 4 * words; at < range.end; ++at) put_byte();
}

inline bool is_filled(Range range, std::uint32_t word) {
  if (range.size() < sizeof word) {
    for (std::size_t i = 0; i < range.size(); ++i) {
      if (range.data()[i] != pattern_byte(word, range.begin + i)) return false;
    }
    return true;
  }
  // It starts with the word, and then repeats itself.
  const std::uint32_t start = std::rotr(word, static_cast<int>(8 * (range.begin % 4)));
  return std::memcmp(range.data(), &start, sizeof start) == 0 &&
         std::memcmp(range.data(), range.data() + sizeof word, range.size() - sizeof word) == 0;
}

}  // namespace rw::sim

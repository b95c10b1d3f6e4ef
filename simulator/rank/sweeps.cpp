#include "rank/sweeps.hpp"

#include <bit>
#include <cstring>

#include "rank/pattern.hpp"
#include "support/wide.hpp"

namespace rw::sim {
namespace {

using Words = std::uint32_t __attribute__((vector_size(32)));
using Pairs = std::uint64_t __attribute__((vector_size(32)));

bool has_any_bit(const Words& words) {
  const auto pairs = reinterpret_cast<Pairs>(words);
  return (pairs[0] | pairs[1] | pairs[2] | pairs[3]) != 0;
}

/// A word is suspect if its bits under `mask` are `wanted`. Each holds two words' worth.
struct Suspicion {
  std::uint64_t mask;
  std::uint64_t wanted;

  static constexpr Suspicion of_each(std::uint64_t mask, std::uint64_t wanted) {
    return {mask << 32 | mask, wanted << 32 | wanted};
  }

  [[nodiscard]] bool falls_on(const std::byte* word, std::size_t index) const {
    std::uint32_t value = 0;
    std::memcpy(&value, word, sizeof value);
    const unsigned shift = index % 2 == 0 ? 0 : 32;
    return (value & (mask >> shift)) == static_cast<std::uint32_t>(wanted >> shift);
  }
};

Suspicion suspicion_of(Range range, rw_dtype dtype) {
  if (dtype == RW_FLOAT32) return Suspicion::of_each(float32_exponent, float32_exponent);
  if (dtype == RW_FLOAT64 && range.begin % 4 == 0) {
    // The low word is noise, and can never be the 1 that is wanted of it.
    constexpr std::uint64_t exponent = std::uint64_t{float64_exponent} << 32;
    return {exponent, exponent | 1};
  }
  return Suspicion::of_each(0xFFB0'0000, 0x7FB0'0000);  // what all the tags have in common
}

RW_WIDE_VECTORS bool copy_words(std::byte* to, const std::byte* from, std::size_t bytes,
                                Suspicion suspicion) {
  const auto mask = reinterpret_cast<Words>(Pairs{} + suspicion.mask);
  const auto wanted = reinterpret_cast<Words>(Pairs{} + suspicion.wanted);
  Words hits{};
  const std::size_t in_vectors = bytes - bytes % sizeof(Words);
#pragma GCC unroll 4
  for (std::size_t at = 0; at < in_vectors; at += sizeof(Words)) {
    Words words;
    std::memcpy(&words, from + at, sizeof words);
    std::memcpy(to + at, &words, sizeof words);
    // Without a comparison, which the compiler would split into scalars where vectors are narrower.
    const Words difference = (words & mask) ^ wanted;
    hits |= (difference - 1) & ~difference;
  }
  bool is_suspect = has_any_bit(hits >> 31);
  for (std::size_t at = in_vectors; at < bytes; at += 4) {
    std::memcpy(to + at, from + at, 4);
    is_suspect = is_suspect || suspicion.falls_on(from + at, at / 4);
  }
  return is_suspect;
}

// `word` is as it appears at `to`.
RW_WIDE_VECTORS bool replace_vectors(std::byte* to, const std::byte* from, std::size_t bytes,
                                     std::uint32_t word) {
  Words changes{};
#pragma GCC unroll 4
  for (std::size_t at = 0; at < bytes; at += sizeof(Words)) {
    Words old;
    Words fresh;
    std::memcpy(&old, to + at, sizeof old);
    std::memcpy(&fresh, from + at, sizeof fresh);
    std::memcpy(to + at, &fresh, sizeof fresh);
    changes |= old ^ word;
  }
  return !has_any_bit(changes);
}

}  // namespace

bool copy_and_suspect(std::byte* to, Range from, rw_dtype dtype) {
  const Range words = aligned_words(from);
  if (words.size() != from.size()) {
    if (words.empty()) {
      std::memcpy(to, from.data(), from.size());
      return from.size() >= 4;
    }
    std::memcpy(to, from.data(), words.begin - from.begin);
    std::memcpy(to + (words.end - from.begin), words.data() + words.size(), from.end - words.end);
  }
  return copy_words(to + (words.begin - from.begin), words.data(), words.size(),
                    suspicion_of(from, dtype));
}

bool replace_fill(Range range, std::uint32_t word, const std::byte* values) {
  const std::size_t in_vectors = range.size() - range.size() % sizeof(Words);
  const std::uint32_t start = std::rotr(word, static_cast<int>(8 * (range.begin % 4)));
  const bool was_filled = replace_vectors(range.data(), values, in_vectors, start);
  const Range rest{range.begin + in_vectors, range.end};
  if (rest.empty()) return was_filled;
  const bool rest_was_filled = is_filled(rest, word);
  std::memcpy(rest.data(), values + in_vectors, rest.size());
  return was_filled && rest_was_filled;
}

}  // namespace rw::sim

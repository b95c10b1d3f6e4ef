// The 16-bit float formats. Conversions select instead of branching, as data is unpredictable.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

namespace rw {

inline constexpr std::uint32_t float_sign = 0x8000'0000;
inline constexpr std::uint32_t float_infinity = 0x7f80'0000;

/// `condition ? a : b`, in a form that compilers do not turn back into a branch.
constexpr std::uint32_t choose(bool condition, std::uint32_t a, std::uint32_t b) {
  const std::uint32_t mask = 0U - static_cast<std::uint32_t>(condition);
  return (a & mask) | (b & ~mask);
}

/// `bits` without its lowest `dropped`, rounded to nearest and ties to even.
constexpr std::uint32_t round_off(std::uint32_t bits, int dropped) {
  const std::uint32_t almost_half = (1U << (dropped - 1)) - 1;
  return (bits + almost_half + ((bits >> dropped) & 1U)) >> dropped;
}

/// IEEE binary16.
struct Float16 {
  using Stored = std::uint16_t;

  static float widen(Stored stored) {
    const std::uint32_t magnitude = stored & ~sign;
    const std::uint32_t shifted = magnitude << extra_digits;
    const float subnormal = static_cast<float>(static_cast<std::int32_t>(magnitude)) * 0x1p-24F;
    std::uint32_t bits =
        choose(magnitude >= infinity, shifted | float_infinity, shifted + bias_gap);
    bits = choose(magnitude < least_normal, std::bit_cast<std::uint32_t>(subnormal), bits);
    return std::bit_cast<float>(bits | (stored & sign) << 16);
  }

  static Stored narrow(float value) {
    const auto bits = std::bit_cast<std::uint32_t>(value);
    const std::uint32_t magnitude = bits & ~float_sign;
    // Floats just above 0.5 are spaced as binary16's subnormals are, so the addition rounds.
    const std::uint32_t subnormal =
        std::bit_cast<std::uint32_t>(std::bit_cast<float>(magnitude) + 0.5F) -
        std::bit_cast<std::uint32_t>(0.5F);
    std::uint32_t stored = std::min(round_off(magnitude - bias_gap, extra_digits), +infinity);
    stored = choose(magnitude < bias_gap + (least_normal << extra_digits), subnormal, stored);
    stored = choose(magnitude > float_infinity, quiet_nan, stored);
    return static_cast<Stored>(stored | (bits & float_sign) >> 16);
  }

 private:
  static constexpr std::uint32_t sign = 0x8000;
  static constexpr std::uint32_t infinity = 0x7c00;
  static constexpr std::uint32_t quiet_nan = 0x7e00;
  static constexpr std::uint32_t least_normal = 0x0400;
  static constexpr int extra_digits = 13;  // that a float has
  static constexpr std::uint32_t bias_gap = (127U - 15U) << 23;
};

/// The upper half of a float.
struct BFloat16 {
  using Stored = std::uint16_t;

  static float widen(Stored stored) { return std::bit_cast<float>(std::uint32_t{stored} << 16); }

  static Stored narrow(float value) {
    constexpr std::uint32_t quiet_bit = 0x40;
    const auto bits = std::bit_cast<std::uint32_t>(value);
    const bool is_nan = (bits & ~float_sign) > float_infinity;
    return static_cast<Stored>(is_nan ? bits >> 16 | quiet_bit : round_off(bits, 16));
  }
};

}  // namespace rw

#include "kernels/half.hpp"

#include <doctest/doctest.h>

#include <cmath>
#include <limits>

namespace {

template <class Format>
constexpr int fraction_bits = std::is_same_v<Format, rw::Float16> ? 10 : 7;

template <class Format>
constexpr unsigned infinity_bits = 0x7fffU >> fraction_bits<Format> << fraction_bits<Format>;

/// By the definition of the format, continued past its largest exponent.
template <class Format>
double value_of(unsigned bits) {
  constexpr int digits = fraction_bits<Format>;
  constexpr int bias = (1 << (14 - digits)) - 1;
  const int exponent = static_cast<int>(bits >> digits);
  const unsigned significand = bits % (1U << digits) + (exponent == 0 ? 0 : 1U << digits);
  return std::ldexp(significand, std::max(exponent, 1) - bias - digits);
}

constexpr float infinity = std::numeric_limits<float>::infinity();

}  // namespace

TEST_CASE_TEMPLATE("every finite value widens exactly and narrows back", Format, rw::Float16,
                   rw::BFloat16) {
  for (unsigned bits = 0; bits < infinity_bits<Format>; ++bits) {
    CAPTURE(bits);
    const auto value = static_cast<float>(value_of<Format>(bits));
    REQUIRE(Format::widen(bits) == value);
    REQUIRE(Format::widen(bits | 0x8000) == -value);
    REQUIRE(Format::narrow(value) == bits);
    REQUIRE(Format::narrow(-value) == (bits | 0x8000));
  }
}

TEST_CASE_TEMPLATE("narrowing rounds to nearest and ties to even, up to infinity", Format,
                   rw::Float16, rw::BFloat16) {
  for (unsigned bits = 0; bits < infinity_bits<Format>; ++bits) {
    CAPTURE(bits);
    const auto tie = static_cast<float>((value_of<Format>(bits) + value_of<Format>(bits + 1)) / 2);
    REQUIRE(Format::narrow(std::nextafter(tie, 0.0F)) == bits);
    REQUIRE(Format::narrow(tie) == bits + bits % 2);
    REQUIRE(Format::narrow(std::nextafter(tie, infinity)) == bits + 1);
  }
  CHECK(Format::narrow(std::numeric_limits<float>::max()) == infinity_bits<Format>);
  CHECK(Format::narrow(std::numeric_limits<float>::denorm_min()) == 0);
}

TEST_CASE_TEMPLATE("infinities and NaNs stay what they are", Format, rw::Float16, rw::BFloat16) {
  CHECK(Format::widen(infinity_bits<Format>) == infinity);
  CHECK(Format::widen(Format::narrow(-infinity)) == -infinity);
  for (unsigned bits = infinity_bits<Format> + 1; bits < 0x8000; ++bits) {
    REQUIRE(std::isnan(Format::widen(bits)));
  }
  // Dropping or rounding the low bits of these would give infinity or zero.
  for (const std::uint32_t nan : {0x7f80'0001U, 0x7fff'ffffU, 0xffff'ffffU}) {
    CHECK(std::isnan(Format::widen(Format::narrow(std::bit_cast<float>(nan)))));
  }
}

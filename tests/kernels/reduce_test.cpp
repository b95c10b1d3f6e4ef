#include "kernels/reduce.hpp"

#include <doctest/doctest.h>

#include <cmath>
#include <cstring>
#include <limits>
#include <vector>

namespace {

// Long enough for a vectorised loop and its remainder.
constexpr std::size_t length = 131;

template <class T>
constexpr rw_dtype dtype_of = std::is_floating_point_v<T>
                                  ? RW_FLOAT32 + (sizeof(T) == 8)
                                  : RW_INT8 + 2 * __builtin_ctz(sizeof(T)) + std::is_unsigned_v<T>;

/// `a op b`, checked to be the same at every place of an array.
template <class T>
T reduced(rw_reduce_op op, T a, T b, rw_dtype dtype = dtype_of<T>) {
  const std::vector<T> as(length, a);
  const std::vector<T> bs(length, b);
  std::vector<T> out(length);
  rw::reduce(dtype, op, out.data(), as.data(), bs.data(), length);
  const auto* bytes = reinterpret_cast<const char*>(out.data());
  CHECK(std::memcmp(bytes, bytes + sizeof(T), (length - 1) * sizeof(T)) == 0);
  return out[0];
}

template <class T>
T divided(T value, int divisor, rw_dtype dtype = dtype_of<T>) {
  rw::divide(dtype, &value, 1, divisor);
  return value;
}

}  // namespace

TEST_CASE("reductions are defined for the documented types only") {
  const auto defined = [](rw_dtype dtype) {
    std::vector<rw_reduce_op> ops;
    for (rw_reduce_op op = -1; op <= RW_XOR + 1; ++op) {
      if (rw::can_reduce(dtype, op)) ops.push_back(op);
    }
    return ops;
  };
  using Ops = std::vector<rw_reduce_op>;
  CHECK(defined(RW_BOOL) == Ops{RW_SUM, RW_PRODUCT, RW_MIN, RW_MAX, RW_AND, RW_OR, RW_XOR});
  for (rw_dtype dtype = RW_INT8; dtype <= RW_UINT64; ++dtype) CHECK(defined(dtype).size() == 8);
  for (rw_dtype dtype = RW_FLOAT16; dtype <= RW_FLOAT64; ++dtype) {
    CHECK(defined(dtype) == Ops{RW_SUM, RW_PRODUCT, RW_MIN, RW_MAX, RW_AVG});
  }
  for (const rw_dtype dtype : {0, +RW_FLOAT8_E4M3, +RW_FLOAT8_E5M2, +RW_OPAQUE, 17}) {
    CHECK(defined(dtype).empty());
  }
}

TEST_CASE_TEMPLATE("integers wrap and compare by their sign", T, std::int8_t, std::uint8_t,
                   std::int16_t, std::uint16_t, std::int32_t, std::uint32_t, std::int64_t,
                   std::uint64_t) {
  constexpr T least = std::numeric_limits<T>::min();
  constexpr T most = std::numeric_limits<T>::max();
  CHECK(reduced<T>(RW_SUM, most, 1) == least);
  CHECK(reduced<T>(RW_AVG, 3, 4) == 7);
  CHECK(reduced<T>(RW_PRODUCT, 5, 7) == 35);
  CHECK(reduced<T>(RW_PRODUCT, most, most) == 1);
  CHECK(reduced<T>(RW_MIN, most, least) == least);
  CHECK(reduced<T>(RW_MAX, most, least) == most);
  CHECK(reduced<T>(RW_AND, most, 12) == 12);
  CHECK(reduced<T>(RW_OR, most - 3, 9) == most - 2);
  CHECK(reduced<T>(RW_XOR, most, 9) == most - 9);
}

TEST_CASE("bool reduces as logic") {
  for (const std::uint8_t a : {0, 1}) {
    for (const std::uint8_t b : {0, 1}) {
      for (const auto op : {RW_SUM, RW_MAX, RW_OR}) CHECK(reduced(op, a, b, RW_BOOL) == (a | b));
      for (const auto op : {RW_PRODUCT, RW_MIN, RW_AND}) {
        CHECK(reduced(op, a, b, RW_BOOL) == (a & b));
      }
      CHECK(reduced(RW_XOR, a, b, RW_BOOL) == (a ^ b));
    }
  }
}

TEST_CASE_TEMPLATE("the minimum or maximum with a NaN is NaN", T, float, double) {
  constexpr T nan = std::numeric_limits<T>::quiet_NaN();
  for (const auto op : {RW_MIN, RW_MAX}) {
    CHECK(std::isnan(reduced<T>(op, nan, 1)));
    CHECK(std::isnan(reduced<T>(op, 1, nan)));
  }
  CHECK(reduced<T>(RW_MIN, -2, 1) == -2);
  CHECK(reduced<T>(RW_MAX, -2, 1) == 1);
}

TEST_CASE("a NaN keeps the larger payload, and -0 is less than +0") {
  const auto f32 = [](rw_reduce_op op, std::uint32_t a, std::uint32_t b) {
    return reduced(op, a, b, RW_FLOAT32);
  };
  for (const auto op : {RW_SUM, RW_PRODUCT, RW_MIN, RW_MAX}) {
    CHECK(f32(op, 0x7ffa'1234, 0x3f80'0000) == 0x7ffa'1234);
    CHECK(f32(op, 0x7f80'0001, 0xff80'0002) == 0x7fc0'0002);
  }
  CHECK(f32(RW_SUM, 0x7f80'0000, 0xff80'0000) == 0x7fc0'0000);  // infinity - infinity
  CHECK(f32(RW_PRODUCT, 0, 0xff80'0000) == 0x7fc0'0000);
  CHECK(f32(RW_MIN, 0, 0x8000'0000) == 0x8000'0000);
  CHECK(f32(RW_MAX, 0, 0x8000'0000) == 0);
}

TEST_CASE("16-bit floats are computed as floats and rounded") {
  const auto f16 = [](rw_reduce_op op, std::uint16_t a, std::uint16_t b) {
    return reduced(op, a, b, RW_FLOAT16);
  };
  const auto bf16 = [](rw_reduce_op op, std::uint16_t a, std::uint16_t b) {
    return reduced(op, a, b, RW_BFLOAT16);
  };
  CHECK(f16(RW_SUM, 0x3c00, 0x7380) == 0x7380);      // 1 + 15360
  CHECK(f16(RW_SUM, 0x6801, 0x3c00) == 0x6802);      // 2050 + 1 ties to 2052
  CHECK(f16(RW_SUM, 0x03ff, 0x0001) == 0x0400);      // subnormals
  CHECK(f16(RW_PRODUCT, 0x7bff, 0xc000) == 0xfc00);  // overflows
  CHECK(f16(RW_MIN, 0xc000, 0x3c00) == 0xc000);
  CHECK(f16(RW_MAX, 0x7e00, 0x3c00) == 0x7e00);
  CHECK(bf16(RW_SUM, 0x4380, 0x3f80) == 0x4380);      // 256 + 1 ties to 256
  CHECK(bf16(RW_PRODUCT, 0x4040, 0xc000) == 0xc0c0);  // 3 * -2
  CHECK(bf16(RW_MIN, 0x3f80, 0x7fc0) == 0x7fc0);
}

TEST_CASE("the output may be either input, and nothing need be aligned") {
  constexpr std::size_t bytes = length * sizeof(double);
  const auto staged = [&](double factor) {
    std::vector<char> memory(1 + bytes + 1, 'g');
    for (std::size_t i = 0; i < length; ++i) {
      const double value = factor * static_cast<double>(i);
      std::memcpy(&memory[1 + i * sizeof value], &value, sizeof value);
    }
    return memory;
  };
  for (std::size_t target = 0; target < 3; ++target) {
    std::vector buffers{staged(1), staged(2), staged(9)};
    std::vector expected = buffers;
    expected[target] = staged(3);
    rw::reduce(RW_FLOAT64, RW_SUM, &buffers[target][1], &buffers[0][1], &buffers[1][1], length);
    CHECK(buffers == expected);
    rw::divide(RW_FLOAT64, &buffers[target][1], length, 3);
    CHECK(buffers[target] == staged(1));
  }
}

TEST_CASE("division goes toward zero, by any group size") {
  CHECK(divided<std::int8_t>(-7, 2) == -3);
  CHECK(divided<std::int8_t>(-128, 256) == 0);
  CHECK(divided<std::uint8_t>(255, 257) == 0);
  CHECK(divided<std::int64_t>(-(std::int64_t{1} << 62) - 1, 2) == -(std::int64_t{1} << 61));
  CHECK(divided(~std::uint64_t{0}, 3) == 0x5555'5555'5555'5555);
  CHECK(divided(7.0F, 2) == 3.5F);
  CHECK(divided<std::uint16_t>(0x3c00, 3, RW_FLOAT16) == 0x3555);
  CHECK(divided<std::uint16_t>(0x3f80, 3, RW_BFLOAT16) == 0x3eab);
}

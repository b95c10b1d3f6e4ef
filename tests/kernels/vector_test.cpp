// Every set of vector kernels that this processor runs, bit for bit against the scalar reference.
#include <doctest/doctest.h>

#include <algorithm>
#include <cstring>
#include <random>
#include <string>
#include <vector>

#include "kernels/reduce.hpp"
#include "kernels/table.hpp"

namespace {

using Bytes = std::vector<std::uint8_t>;

std::size_t size_of(rw_dtype dtype) { return rw::scalar_kernels.types[dtype].element_bytes; }

void append(Bytes& bytes, rw_dtype dtype, std::uint64_t element) {
  for (std::size_t i = 0; i < size_of(dtype); ++i) bytes.push_back(element >> (8 * i));
}

/// Zeros, subnormals, ones, the largest values, infinities and NaNs, with their neighbours. As
/// integers they include each end of the range.
std::vector<std::uint64_t> edges(rw_dtype dtype) {
  if (dtype == RW_BOOL) return {0, 1};
  const std::size_t size = size_of(dtype);
  const int fraction_bits = size == 8 ? 52 : size == 4 ? 23 : dtype == RW_FLOAT16 ? 10 : 7;
  const std::uint64_t sign = 1ULL << (8 * size - 1);
  const std::uint64_t least_normal = 1ULL << fraction_bits;
  const std::uint64_t infinity = sign - least_normal;
  std::vector<std::uint64_t> all;
  for (const std::uint64_t centre : {sign, least_normal, sign / 2 - least_normal, sign / 2,
                                     infinity, infinity + least_normal / 2}) {
    for (const std::uint64_t near : {centre - 1, centre, centre + 1}) {
      all.insert(all.end(), {near, near ^ sign});
    }
  }
  return all;
}

struct Operands {
  rw_dtype dtype;
  Bytes a{};
  Bytes b{};

  void add(std::uint64_t x, std::uint64_t y) {
    append(a, dtype, x);
    append(b, dtype, y);
  }

  [[nodiscard]] std::size_t count() const { return a.size() / size_of(dtype); }
};

/// Every pair of edges, and random pairs, half of them so close that their sums round or cancel.
/// Types of up to 16 bits also take every value.
Operands operands(rw_dtype dtype) {
  Operands pairs{dtype};
  std::mt19937_64 random(dtype);
  const std::vector<std::uint64_t> special = edges(dtype);
  for (const std::uint64_t x : special) {
    for (const std::uint64_t y : special) pairs.add(x, y);
  }
  const std::size_t bits = 8 * size_of(dtype);
  const std::uint64_t mask = dtype == RW_BOOL ? 1 : ~0ULL;
  const std::uint64_t low_and_sign = ((1ULL << (bits - 4)) - 1) | 1ULL << (bits - 1);
  for (std::uint64_t i = 0; i < 1 << 16; ++i) {
    const std::uint64_t x = (bits <= 16 ? i : random()) & mask;
    pairs.add(x, (bits == 8 ? i >> 8 : random()) & mask);
    pairs.add(x, (x ^ (random() & low_and_sign)) & mask);
    pairs.add(x, special[random() % special.size()]);
  }
  return pairs;
}

void check_same(const Operands& pairs, const Bytes& got, const Bytes& expected) {
  const std::size_t size = size_of(pairs.dtype);
  const std::size_t first =
      std::mismatch(got.begin(), got.end(), expected.begin()).first - got.begin();
  const auto element = [&](const Bytes& bytes) {
    std::uint64_t bits = 0;
    if (first < got.size()) std::memcpy(&bits, &bytes[first - first % size], size);
    return bits;
  };
  INFO("of ", element(pairs.a), " and ", element(pairs.b));
  CHECK(element(got) == element(expected));
}

Bytes reduced(const rw::Kernels& kernels, rw_dtype dtype, rw_reduce_op op, const Bytes& a,
              const Bytes& b) {
  Bytes out(a.size());
  rw::reduce(kernels, dtype, op, out.data(), a.data(), b.data(), a.size() / size_of(dtype));
  return out;
}

}  // namespace

TEST_CASE("vector kernels give the reference's bits, with the operands in either order") {
  for (const rw::Kernels* kernels : rw::usable_kernels()) MESSAGE(std::string(kernels->name));
  for (rw_dtype dtype = RW_BOOL; dtype <= RW_FLOAT64; ++dtype) {
    const Operands pairs = operands(dtype);
    for (rw_reduce_op op = RW_SUM; op <= RW_XOR; ++op) {
      if (!rw::can_reduce(dtype, op)) continue;
      INFO("type ", dtype, ", reduction ", op);
      const Bytes expected = reduced(rw::scalar_kernels, dtype, op, pairs.a, pairs.b);
      check_same(pairs, reduced(rw::scalar_kernels, dtype, op, pairs.b, pairs.a), expected);
      for (const rw::Kernels* kernels : rw::usable_kernels()) {
        INFO(std::string(kernels->name));
        check_same(pairs, reduced(*kernels, dtype, op, pairs.a, pairs.b), expected);
        check_same(pairs, reduced(*kernels, dtype, op, pairs.b, pairs.a), expected);
      }
    }
  }
}

TEST_CASE("vector kernels divide as the reference does") {
  for (rw_dtype dtype = RW_INT8; dtype <= RW_FLOAT64; ++dtype) {
    const Operands pairs = operands(dtype);
    for (const int divisor : {1, 2, 3, 7, 255, 4097, 65535, 0x7fff'ffff}) {
      Bytes expected = pairs.a;
      rw::divide(rw::scalar_kernels, dtype, expected.data(), pairs.count(), divisor);
      for (const rw::Kernels* kernels : rw::usable_kernels()) {
        INFO(std::string(kernels->name), ", type ", dtype, ", by ", divisor);
        Bytes got = pairs.a;
        rw::divide(*kernels, dtype, got.data(), pairs.count(), divisor);
        check_same(pairs, got, expected);
      }
    }
  }
}

TEST_CASE("vector kernels take any length and alignment, in place too, and write nothing else") {
  std::mt19937 random(1);
  for (const rw::Kernels* kernels : rw::usable_kernels()) {
    for (rw_dtype dtype = RW_INT8; dtype <= RW_FLOAT64; ++dtype) {
      constexpr std::size_t stride = 5 * rw::kernel_block_bytes;
      for (std::size_t bytes = 0; bytes <= 4 * rw::kernel_block_bytes; bytes += size_of(dtype)) {
        Bytes got(3 * stride);
        for (std::uint8_t& byte : got) byte = random();
        Bytes expected = got;
        const std::size_t a = random() % 64;
        const std::size_t b = stride + random() % 64;
        const std::size_t out = std::vector{a, b, 2 * stride + random() % 64}[random() % 3];
        const auto op = static_cast<rw_reduce_op>(random() % (RW_MAX + 1));
        const rw::Kernels::OfType& reference = rw::scalar_kernels.types[dtype];
        reference.combine[op](&expected[out], &expected[a], &expected[b], bytes);
        reference.divide(&expected[out], bytes, 3);
        rw::reduce(*kernels, dtype, op, &got[out], &got[a], &got[b], bytes / size_of(dtype));
        rw::divide(*kernels, dtype, &got[out], bytes / size_of(dtype), 3);
        INFO(std::string(kernels->name), ", type ", dtype, ", ", bytes, " bytes");
        REQUIRE(got == expected);
      }
    }
  }
}

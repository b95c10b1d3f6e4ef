#include "values.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

namespace rw::conform {
namespace {

static_assert(std::endian::native == std::endian::little, "elements are the low bytes of a word");

constexpr std::array types{
    Type{DType::boolean, Type::boolean, 1},         Type{DType::int8, Type::signed_integer, 1},
    Type{DType::uint8, Type::unsigned_integer, 1},  Type{DType::int16, Type::signed_integer, 2},
    Type{DType::uint16, Type::unsigned_integer, 2}, Type{DType::int32, Type::signed_integer, 4},
    Type{DType::uint32, Type::unsigned_integer, 4}, Type{DType::int64, Type::signed_integer, 8},
    Type{DType::uint64, Type::unsigned_integer, 8}, Type{DType::float16, Type::real, 2, 10},
    Type{DType::bfloat16, Type::real, 2, 7},        Type{DType::float32, Type::real, 4, 23},
    Type{DType::float64, Type::real, 8, 52},        Type{DType::float8_e4m3, Type::moved_only, 1},
    Type{DType::float8_e5m2, Type::moved_only, 1},  Type{DType::opaque, Type::moved_only, 7},
};

constexpr std::array reductions{ReduceOp::sum,    ReduceOp::product, ReduceOp::min,
                                ReduceOp::max,    ReduceOp::avg,     ReduceOp::bit_and,
                                ReduceOp::bit_or, ReduceOp::bit_xor};

// Sequences repeat, so that long ones are quick to make. A prime divides no likely offset.
constexpr std::uint64_t period = 1021;

constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

int width(const Type& type) { return static_cast<int>(type.size) * 8; }

std::uint64_t low_bits(std::uint64_t word, int count) {
  return count == 64 ? word : word & ((std::uint64_t{1} << count) - 1);
}

std::int64_t as_signed(const Type& type, std::uint64_t word) {
  const int unused = 64 - width(type);
  return static_cast<std::int64_t>(word << unused) >> unused;
}

std::uint64_t load(const Type& type, const std::uint8_t* element) {
  std::uint64_t word = 0;
  std::memcpy(&word, element, type.size);
  return word;
}

int top_exponent(const Type& type) { return (1 << (width(type) - 1 - type.fraction_bits)) - 1; }

/// For values that the type holds exactly, and not as subnormals.
std::uint64_t encode(const Type& type, double value) {
  int exponent = 0;
  double fraction = 0;
  if (!std::isfinite(value)) {
    exponent = top_exponent(type);
    fraction = std::isnan(value) ? 0.5 : 0;
  } else if (value != 0) {
    fraction = std::frexp(std::abs(value), &exponent) * 2 - 1;
    exponent += top_exponent(type) / 2 - 1;
  }
  return static_cast<std::uint64_t>(value < 0) << (width(type) - 1) |
         static_cast<std::uint64_t>(exponent) << type.fraction_bits |
         static_cast<std::uint64_t>(std::ldexp(fraction, type.fraction_bits));
}

double decode(const Type& type, std::uint64_t word) {
  const int exponent = static_cast<int>(word >> type.fraction_bits) & top_exponent(type);
  const double fraction =
      std::ldexp(static_cast<double>(low_bits(word, type.fraction_bits)), -type.fraction_bits);
  double value =
      std::ldexp(exponent == 0 ? 2 * fraction : 1 + fraction, exponent - top_exponent(type) / 2);
  if (exponent == top_exponent(type)) {
    if (fraction != 0) return not_a_number;
    value = infinity;
  }
  return as_signed(type, word) < 0 ? -value : value;
}

std::uint64_t noise(const Values& values, int rank, std::uint64_t index) {
  std::uint64_t word = (values.seed * most_suite_ranks + rank) * period + index + 1;
  for (int round = 0; round < 3; ++round) {
    word *= 0x9e37'79b9'7f4a'7c15;
    word ^= word >> 32;
  }
  return word;
}

double real_input(const Values& values, int rank, std::uint64_t index) {
  constexpr int largest_exact = 256;  // bfloat16 holds every integer up to this
  const std::uint64_t word = noise(values, rank, index);
  const auto up_to = [&](int limit) { return static_cast<int>(word % (2 * limit + 1)) - limit; };
  // Where too many ranks would overflow, they take turns to contribute.
  const auto turn = static_cast<int>((index + rank) % values.ranks);
  switch (*values.reduction) {
    case ReduceOp::product: {
      const std::array<double, 4> factors{1, 2, 0.5, turn < 4 ? 3.0 : 1.0};
      return (turn < 8 ? factors[word % 4] : 1) * ((word & 4) == 0 ? 1 : -1);
    }
    case ReduceOp::min:
    case ReduceOp::max: {
      const std::array<double, 3> special{infinity, -infinity, not_a_number};
      const std::uint64_t lot = (word >> 32) % (16 * values.ranks);
      const std::size_t specials = values.with_nan ? special.size() : special.size() - 1;
      return lot < specials ? special[lot] : up_to(largest_exact) / 4.0;
    }
    default: {
      const int unit = values.reduction == ReduceOp::avg ? values.ranks : 1;
      const int contributors = std::min(values.ranks, largest_exact / unit);
      return turn < contributors ? unit * up_to(largest_exact / unit / contributors) : 0;
    }
  }
}

std::uint64_t input(const Values& values, int rank, std::uint64_t index) {
  const Type& type = values.type;
  if (type.family == Type::real && values.reduction) {
    return encode(type, real_input(values, rank, index));
  }
  const std::uint64_t word = low_bits(noise(values, rank, index), width(type));
  if (type.family == Type::boolean) {
    // Mostly false or mostly true by turns, or `and` and `or` would have one answer.
    return static_cast<std::uint64_t>(word % (2 * values.ranks) == 0) ^ (index & 1);
  }
  return values.reduction == ReduceOp::product ? word | 1 : word;  // even factors soon give 0
}

std::uint64_t real_result(const Values& values, std::uint64_t index) {
  double result = real_input(values, 0, index);
  for (int rank = 1; rank < values.ranks; ++rank) {
    const double next = real_input(values, rank, index);
    if (values.reduction == ReduceOp::product) {
      result *= next;
    } else if (values.reduction == ReduceOp::min) {
      if (next < result || std::isnan(next)) result = next;
    } else if (values.reduction == ReduceOp::max) {
      if (next > result || std::isnan(next)) result = next;
    } else {
      result += next;
    }
  }
  return encode(values.type, values.reduction == ReduceOp::avg ? result / values.ranks : result);
}

std::uint64_t combine_integers(const Type& type, ReduceOp op, std::uint64_t a, std::uint64_t b) {
  const bool a_is_less =
      type.family == Type::signed_integer ? as_signed(type, a) < as_signed(type, b) : a < b;
  switch (op) {
    case ReduceOp::product:
      return a * b;
    case ReduceOp::min:
      return a_is_less ? a : b;
    case ReduceOp::max:
      return a_is_less ? b : a;
    case ReduceOp::bit_and:
      return a & b;
    case ReduceOp::bit_or:
      return a | b;
    case ReduceOp::bit_xor:
      return a ^ b;
    default:
      return type.family == Type::boolean ? a | b : a + b;
  }
}

std::uint64_t result(const Values& values, std::uint64_t index) {
  const Type& type = values.type;
  if (type.family == Type::real) return real_result(values, index);
  std::uint64_t word = input(values, 0, index);
  for (int rank = 1; rank < values.ranks; ++rank) {
    word = combine_integers(type, *values.reduction, word, input(values, rank, index));
  }
  if (values.reduction != ReduceOp::avg) return word;
  if (type.family == Type::signed_integer) return as_signed(type, word) / values.ranks;
  return low_bits(word, width(type)) / values.ranks;
}

}  // namespace

std::span<const Type> all_types() { return types; }
std::span<const ReduceOp> all_reductions() { return reductions; }

const Type& type_of(DType dtype) {
  return *std::find_if(types.begin(), types.end(), [&](const Type& t) { return t.dtype == dtype; });
}

bool Type::reduces_with(ReduceOp op) const {
  if (family == boolean) return op != ReduceOp::avg;
  if (family == real) {
    return op != ReduceOp::bit_and && op != ReduceOp::bit_or && op != ReduceOp::bit_xor;
  }
  return family != moved_only;
}

rankwise::Buffer Type::view(Bytes& bytes) const {
  rw_buffer raw = rankwise::Buffer(bytes.data(), bytes.size() / size, dtype).c_buffer();
  raw.memory = RW_MEMORY_HOST;
  if (dtype == DType::opaque) {
    raw.element_size = size;
    raw.type_name = "seven_bytes";
  }
  return rankwise::Buffer(raw);
}

bool Type::same(const std::uint8_t* a, const std::uint8_t* b) const {
  if (std::memcmp(a, b, size) == 0) return true;
  return family == real && std::isnan(decode(*this, load(*this, a))) &&
         std::isnan(decode(*this, load(*this, b)));
}

std::string Type::describe(const std::uint8_t* element) const {
  const std::uint64_t word = load(*this, element);
  if (family == real) return fmt::format("{}", decode(*this, word));
  if (family == signed_integer) return std::to_string(as_signed(*this, word));
  return family == moved_only ? fmt::format("{:#x}", word) : std::to_string(word);
}

void Values::write(std::span<std::uint8_t> bytes, int rank, std::uint64_t first) const {
  const std::size_t cycle = std::min(bytes.size(), period * type.size);
  for (std::uint64_t i = 0; i * type.size < cycle; ++i) {
    const std::uint64_t index = (first + i) % period;
    const std::uint64_t word = rank == combined ? result(*this, index) : input(*this, rank, index);
    std::memcpy(&bytes[i * type.size], &word, type.size);
  }
  for (std::size_t at = cycle; at < bytes.size(); at += cycle) {
    std::memcpy(&bytes[at], bytes.data(), std::min(cycle, bytes.size() - at));
  }
}

void Values::append(Bytes& bytes, int rank, std::uint64_t first, std::uint64_t count) const {
  bytes.resize(bytes.size() + count * type.size);
  write(std::span(bytes).last(count * type.size), rank, first);
}

Bytes Values::of(int rank, std::uint64_t first, std::uint64_t count) const {
  Bytes bytes;
  append(bytes, rank, first, count);
  return bytes;
}

}  // namespace rw::conform

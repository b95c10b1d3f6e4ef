// The reductions an element at a time, which defines them.
#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include "kernels/half.hpp"
#include "kernels/table.hpp"

namespace rw {
namespace {

template <class T, class Operation>
void each(void* out, const void* a, const void* b, std::size_t bytes, Operation operation) {
  for (std::size_t at = 0; at < bytes; at += sizeof(T)) {
    T x;
    T y;
    std::memcpy(&x, static_cast<const char*>(a) + at, sizeof x);
    std::memcpy(&y, static_cast<const char*>(b) + at, sizeof y);
    const auto result = static_cast<T>(operation(x, y));
    std::memcpy(static_cast<char*>(out) + at, &result, sizeof result);
  }
}

template <class Format>
auto widen(typename Format::Bits bits) {
  if constexpr (std::is_same_v<Format, F16>) {
    return Float16::widen(bits);
  } else if constexpr (std::is_same_v<Format, BF16>) {
    return BFloat16::widen(bits);
  } else {
    return std::bit_cast<typename Format::Computed>(bits);
  }
}

/// Processors differ in the NaN that they give, and compilers swap operands. So a NaN is made from
/// the operands here: the larger in magnitude, which is a NaN or else infinity, turned quiet.
template <class Format, class Bits>
Bits narrow(typename Format::Computed value, Bits x, Bits y) {
  if (std::isnan(value)) {
    return static_cast<Bits>(std::max(x & Format::magnitude, y & Format::magnitude) |
                             Format::quiet);
  }
  if constexpr (std::is_same_v<Format, F16>) {
    return static_cast<Bits>(Float16::narrow(value));
  } else if constexpr (std::is_same_v<Format, BF16>) {
    return static_cast<Bits>(BFloat16::narrow(value));
  } else {
    return std::bit_cast<Bits>(value);
  }
}

template <rw_reduce_op op, class T>
T combine_integers(T x, T y) {
  // At least as wide as int, or the operands would be promoted to it and overflow.
  using Wrapping = std::common_type_t<T, unsigned>;
  if constexpr (op == RW_SUM) return static_cast<T>(Wrapping{x} + y);
  if constexpr (op == RW_PRODUCT) return static_cast<T>(Wrapping{x} * y);
  if constexpr (op == RW_MIN) return std::min(x, y);
  if constexpr (op == RW_MAX) return std::max(x, y);
  if constexpr (op == RW_AND) return x & y;
  if constexpr (op == RW_OR) return x | y;
  if constexpr (op == RW_XOR) return x ^ y;
}

template <rw_reduce_op op, class T>
T combine_reals(T x, T y) {
  if constexpr (op == RW_SUM) return x + y;
  if constexpr (op == RW_PRODUCT) return x * y;
  if (std::isunordered(x, y)) return NAN;
  const bool x_is_less = x == y ? std::signbit(x) : x < y;
  return x_is_less == (op == RW_MIN) ? x : y;
}

struct ScalarLoops {
  template <class T, rw_reduce_op op>
  static void integers(void* out, const void* a, const void* b, std::size_t bytes) {
    each<T>(out, a, b, bytes, [](T x, T y) { return combine_integers<op>(x, y); });
  }

  template <class Format, rw_reduce_op op>
  static void reals(void* out, const void* a, const void* b, std::size_t bytes) {
    using Bits = typename Format::Bits;
    each<Bits>(out, a, b, bytes, [](Bits x, Bits y) {
      return narrow<Format>(combine_reals<op>(widen<Format>(x), widen<Format>(y)), x, y);
    });
  }

  template <class T>
  static void divide_integers(void* data, std::size_t bytes, int divisor) {
    using Wide = std::common_type_t<T, int>;  // the divisor may not fit a narrow integer
    each<T>(data, data, data, bytes, [=](T x, T) { return x / static_cast<Wide>(divisor); });
  }

  template <class Format>
  static void divide_reals(void* data, std::size_t bytes, int divisor) {
    using Bits = typename Format::Bits;
    const auto by = static_cast<typename Format::Computed>(divisor);
    each<Bits>(data, data, data, bytes,
               [=](Bits x, Bits) { return narrow<Format>(widen<Format>(x) / by, x, x); });
  }
};

}  // namespace

constinit const Kernels scalar_kernels = make_kernels<ScalarLoops>("scalar");

}  // namespace rw

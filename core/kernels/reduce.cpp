#include "kernels/reduce.hpp"

#include <cmath>
#include <cstddef>
#include <cstring>
#include <functional>
#include <type_traits>

#include "kernels/half.hpp"
#include "support/wide.hpp"

namespace rw {
namespace {

/// A format that is computed on as it is stored.
template <class T>
struct Native {
  using Stored = T;
  static T widen(T stored) { return stored; }
  static T narrow(T value) { return value; }
};

template <class Format>
auto load(const void* data, std::uint64_t index) {
  typename Format::Stored stored;
  std::memcpy(&stored, static_cast<const std::byte*>(data) + index * sizeof stored, sizeof stored);
  return Format::widen(stored);
}

template <class Format, class Value>
void store(void* data, std::uint64_t index, Value value) {
  const typename Format::Stored stored = Format::narrow(value);
  std::memcpy(static_cast<std::byte*>(data) + index * sizeof stored, &stored, sizeof stored);
}

template <class Operator>
struct Wrapping {
  template <class T>
  T operator()(T a, T b) const {
    if constexpr (std::is_integral_v<T>) {
      // At least as wide as int, or the operands would be promoted to it and overflow.
      using Unsigned = std::common_type_t<std::make_unsigned_t<T>, unsigned>;
      return static_cast<T>(Operator{}(static_cast<Unsigned>(a), static_cast<Unsigned>(b)));
    } else {
      return Operator{}(a, b);
    }
  }
};

template <class Precedes>
struct Extreme {
  template <class T>
  T operator()(T a, T b) const {
    const T first = Precedes{}(a, b) ? a : b;  // b if either is NaN
    if constexpr (std::is_floating_point_v<T>) return std::isnan(a) ? a : first;
    return first;
  }
};

struct Operands {
  void* out;
  const void* a;
  const void* b;
  std::uint64_t count;
};

template <class Format, class Operator>
[[gnu::always_inline]] inline void loop(void* out, const void* a, const void* b,
                                        std::uint64_t count) {
#pragma GCC unroll 4
  for (std::uint64_t i = 0; i < count; ++i) {
    store<Format>(out, i, Operator{}(load<Format>(a, i), load<Format>(b, i)));
  }
}

// Compilers fall back to scalar code for pointers that overlap, unless they know them to be equal.
template <class Format, class Operator>
void combine(Operands x) {
  if (x.out == x.a) {
    loop<Format, Operator>(x.out, x.out, x.b, x.count);
  } else if (x.out == x.b) {
    loop<Format, Operator>(x.out, x.a, x.out, x.count);
  } else {
    loop<Format, Operator>(x.out, x.a, x.b, x.count);
  }
}

// The sign of an integer matters to comparisons only, so the rest share the unsigned code.
template <class Format>
struct Signless {
  using Type = Format;
};

template <std::signed_integral T>
struct Signless<Native<T>> {
  using Type = Native<std::make_unsigned_t<T>>;
};

template <class Format>
void reduce_numbers(rw_reduce_op op, Operands x) {
  using Plain = typename Signless<Format>::Type;
  switch (op) {
    case RW_PRODUCT:
      return combine<Plain, Wrapping<std::multiplies<>>>(x);
    case RW_MIN:
      return combine<Format, Extreme<std::less<>>>(x);
    case RW_MAX:
      return combine<Format, Extreme<std::greater<>>>(x);
    default:
      return combine<Plain, Wrapping<std::plus<>>>(x);
  }
}

void reduce_bytes(rw_reduce_op op, Operands x) {
  switch (op) {
    case RW_AND:
      return combine<Native<std::uint8_t>, Wrapping<std::bit_and<>>>(x);
    case RW_OR:
      return combine<Native<std::uint8_t>, Wrapping<std::bit_or<>>>(x);
    default:
      return combine<Native<std::uint8_t>, Wrapping<std::bit_xor<>>>(x);
  }
}

template <class Visitor>
void visit_number(rw_dtype dtype, Visitor visit) {
  switch (dtype) {
    case RW_INT8:
      return visit(Native<std::int8_t>{});
    case RW_UINT8:
      return visit(Native<std::uint8_t>{});
    case RW_INT16:
      return visit(Native<std::int16_t>{});
    case RW_UINT16:
      return visit(Native<std::uint16_t>{});
    case RW_INT32:
      return visit(Native<std::int32_t>{});
    case RW_UINT32:
      return visit(Native<std::uint32_t>{});
    case RW_INT64:
      return visit(Native<std::int64_t>{});
    case RW_UINT64:
      return visit(Native<std::uint64_t>{});
    case RW_FLOAT16:
      return visit(Float16{});
    case RW_BFLOAT16:
      return visit(BFloat16{});
    case RW_FLOAT32:
      return visit(Native<float>{});
    case RW_FLOAT64:
      return visit(Native<double>{});
    default:
      return;
  }
}

bool is_bitwise(rw_reduce_op op) { return op == RW_AND || op == RW_OR || op == RW_XOR; }

rw_reduce_op as_bitwise(rw_reduce_op op) {
  if (is_bitwise(op)) return op;
  return op == RW_PRODUCT || op == RW_MIN ? RW_AND : RW_OR;
}

}  // namespace

bool can_reduce(rw_dtype dtype, rw_reduce_op op) {
  if (op < RW_SUM || op > RW_XOR) return false;
  if (dtype == RW_BOOL) return op != RW_AVG;
  if (dtype >= RW_INT8 && dtype <= RW_UINT64) return true;
  return dtype >= RW_FLOAT16 && dtype <= RW_FLOAT64 && !is_bitwise(op);
}

RW_WIDE_VECTORS void reduce(rw_dtype dtype, rw_reduce_op op, void* out, const void* a,
                            const void* b, std::uint64_t count) {
  if (dtype == RW_BOOL) return reduce_bytes(as_bitwise(op), {out, a, b, count});
  visit_number(dtype, [&]<class Format>(Format) {
    if (is_bitwise(op)) {
      reduce_bytes(op, {out, a, b, count * sizeof(typename Format::Stored)});
    } else {
      reduce_numbers<Format>(op, {out, a, b, count});
    }
  });
}

RW_WIDE_VECTORS void divide(rw_dtype dtype, void* data, std::uint64_t count, int divisor) {
  visit_number(dtype, [=]<class Format>(Format) {
    using Value = decltype(load<Format>(data, 0));
    using Wide = std::common_type_t<Value, int>;  // the divisor may not fit a narrow integer
    for (std::uint64_t i = 0; i < count; ++i) {
      store<Format>(data, i,
                    static_cast<Value>(load<Format>(data, i) / static_cast<Wide>(divisor)));
    }
  });
}

}  // namespace rw

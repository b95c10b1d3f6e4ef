// The reductions on the compiler's vector types, once for every instruction set.
//
// A file that includes this is compiled for its own set, so all its code must stay private to it:
// the linker could pick its copy of a shared function for a processor that lacks the set. Hence
// every function depends on `Target`, which that file defines in an unnamed namespace.
#pragma once

#include <cstring>

#include "kernels/table.hpp"

namespace rw {

template <class T, std::size_t lanes>
struct VectorOf {
  // NOLINTNEXTLINE(modernize-use-using): GCC drops the attribute from a dependent alias
  typedef T Type __attribute__((vector_size(sizeof(T) * lanes)));
};

template <class T, std::size_t lanes>
using Vector = typename VectorOf<T, lanes>::Type;

/// `Target` has `bytes`, the width of a register, and `through_floats(x, y, operation)`, which
/// widens two registers of binary16, applies `operation` and rounds the result back.
template <class Target>
struct VectorLoops {
  template <class T>
  using Register = Vector<T, Target::bytes / sizeof(T)>;

  template <class T, rw_reduce_op op>
  static void integers(void* out, const void* a, const void* b, std::size_t bytes) {
    each<Register<T>>(out, a, b, bytes, [](Register<T> x, Register<T> y) {
      if constexpr (op == RW_SUM) return x + y;
      if constexpr (op == RW_PRODUCT) return x * y;
      if constexpr (op == RW_MIN) return x < y ? x : y;
      if constexpr (op == RW_MAX) return x < y ? y : x;
      if constexpr (op == RW_AND) return x & y;
      if constexpr (op == RW_OR) return x | y;
      if constexpr (op == RW_XOR) return x ^ y;
    });
  }

  template <class Format, rw_reduce_op op>
  static void reals(void* out, const void* a, const void* b, std::size_t bytes) {
    using Bits = Register<typename Format::Bits>;
    each<Bits>(out, a, b, bytes, [](Bits x, Bits y) {
      if constexpr (op == RW_SUM) {
        return compute<Format>(x, y, [](auto u, auto v) { return u + v; });
      } else if constexpr (op == RW_PRODUCT) {
        return compute<Format>(x, y, [](auto u, auto v) { return u * v; });
      } else {
        return extreme<Format, op>(x, y);
      }
    });
  }

  template <class T>
  static void divide_integers(void* data, std::size_t bytes, int divisor) {
    if constexpr (sizeof(T) == 8) {
      // None of these sets divides integers, and a double cannot hold them.
      scalar_kernels.types[std::is_signed_v<T> ? RW_INT64 : RW_UINT64].divide(data, bytes, divisor);
    } else {
      // Rounding such a quotient never carries it to the next integer.
      using Exact = std::conditional_t<sizeof(T) == 4, double, float>;
      constexpr std::size_t lanes = Target::bytes / sizeof(Exact);
      using Narrow = Vector<T, lanes>;
      using Whole = Vector<std::conditional_t<sizeof(T) == 4, T, std::int32_t>, lanes>;
      each<Narrow>(data, data, data, bytes, [=](Narrow x, Narrow) {
        const Whole whole = __builtin_convertvector(x, Whole);
        const Register<Exact> quotient =
            __builtin_convertvector(whole, Register<Exact>) / static_cast<Exact>(divisor);
        return __builtin_convertvector(__builtin_convertvector(quotient, Whole), Narrow);
      });
    }
  }

  template <class Format>
  static void divide_reals(void* data, std::size_t bytes, int divisor) {
    using Bits = Register<typename Format::Bits>;
    const auto by = static_cast<typename Format::Computed>(divisor);
    each<Bits>(data, data, data, bytes, [=](Bits x, Bits) {
      return compute<Format>(x, x, [=](auto u, auto) { return u / by; });
    });
  }

 private:
  template <class V, class Operation>
  static void each(void* out, const void* a, const void* b, std::size_t bytes,
                   Operation operation) {
#pragma GCC unroll 2
    for (std::size_t at = 0; at < bytes; at += sizeof(V)) {
      V x;
      V y;
      std::memcpy(&x, static_cast<const char*>(a) + at, sizeof x);
      std::memcpy(&y, static_cast<const char*>(b) + at, sizeof y);
      const V result = operation(x, y);
      std::memcpy(static_cast<char*>(out) + at, &result, sizeof result);
    }
  }

  template <class Format, class Bits>
  static Bits larger_magnitude(Bits x, Bits y) {
    x &= Format::magnitude;
    y &= Format::magnitude;
    return x < y ? y : x;
  }

  template <class Format, rw_reduce_op op, class Bits>
  static Bits extreme(Bits x, Bits y) {
    // As integers, floats are in order unless both are negative, and then in reverse order.
    const Bits less = x < y ? x : y;
    const Bits more = x < y ? y : x;
    const Bits result = op == RW_MIN ? (more < 0 ? more : less) : (more < 0 ? less : more);
    const Bits larger = larger_magnitude<Format>(x, y);
    return larger > Format::infinity ? larger | Format::quiet : result;
  }

  template <class Format, class Bits, class Operation>
  static Bits compute(Bits x, Bits y, Operation operation) {
    const Bits nan = larger_magnitude<Format>(x, y) | Format::quiet;
    if constexpr (sizeof(typename Format::Bits) == 2) {
      Bits result;
      if constexpr (std::is_same_v<Format, F16>) {
        result = Target::through_floats(x, y, operation);
      } else {
        result = through_upper_halves(x, y, operation);
      }
      return (result & Format::magnitude) > Format::infinity ? nan : result;
    } else {
      using Values = Register<typename Format::Computed>;
      const Values result = operation(reinterpret_cast<Values>(x), reinterpret_cast<Values>(y));
      // NOLINTNEXTLINE(misc-redundant-expression)
      return result == result ? reinterpret_cast<Bits>(result) : nan;
    }
  }

  // Even and odd elements are done apart, so that none has to change its lane. The lower half of
  // a NaN is zero here, so rounding leaves it a NaN.
  template <class Bits, class Operation>
  static Bits through_upper_halves(Bits x, Bits y, Operation operation) {
    using Words = Register<std::uint32_t>;
    using Floats = Register<float>;
    constexpr std::uint32_t upper = 0xffff'0000;
    const auto rounded = [&](Words u, Words v) {
      const auto exact = reinterpret_cast<Words>(
          operation(reinterpret_cast<Floats>(u), reinterpret_cast<Floats>(v)));
      return exact + 0x7fff + (exact >> 16 & 1);
    };
    const auto u = reinterpret_cast<Words>(x);
    const auto v = reinterpret_cast<Words>(y);
    return reinterpret_cast<Bits>(rounded(u << 16, v << 16) >> 16 |
                                  (rounded(u & upper, v & upper) & upper));
  }
};

}  // namespace rw

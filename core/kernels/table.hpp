// The loops of one instruction set, for every type and reduction.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <type_traits>

#include "rankwise/types.h"

namespace rw {

/// Vector loops take whole blocks only, and the scalar ones do what is left over.
inline constexpr std::size_t kernel_block_bytes = 64;

struct Kernels {
  struct OfType {
    std::size_t element_bytes = 0;
    void (*combine[RW_XOR + 1])(void* out, const void* a, const void* b, std::size_t bytes) = {};
    void (*divide)(void* data, std::size_t bytes, int divisor) = nullptr;
  };

  const char* name = "";
  OfType types[RW_FLOAT64 + 1];
};

/// The reference, whose bits every other set gives.
extern const Kernels scalar_kernels;
/// For every processor of this architecture: SSE2 or NEON.
extern const Kernels baseline_kernels;
#ifdef __x86_64__
extern const Kernels avx2_kernels;
extern const Kernels avx512_kernels;
#endif

/// The vector sets that this processor runs. `reduce` and `divide` use the last.
std::span<const Kernels* const> usable_kernels();

void reduce(const Kernels& kernels, rw_dtype dtype, rw_reduce_op op, void* out, const void* a,
            const void* b, std::uint64_t count);
void divide(const Kernels& kernels, rw_dtype dtype, void* data, std::uint64_t count, int divisor);

/// A floating-point format, by its bits. `Value` is what it is computed in.
template <class Value, class SignedBits, int fraction_bits>
struct Real {
  using Computed = Value;
  using Bits = SignedBits;
  static constexpr auto magnitude = static_cast<Bits>(~0ULL >> (65 - 8 * sizeof(Bits)));
  static constexpr Bits infinity = magnitude >> fraction_bits << fraction_bits;
  static constexpr Bits quiet = Bits{1} << (fraction_bits - 1);
};

using F16 = Real<float, std::int16_t, 10>;
using BF16 = Real<float, std::int16_t, 7>;
using F32 = Real<float, std::int32_t, 23>;
using F64 = Real<double, std::int64_t, 52>;

template <class Loops, class T>
consteval Kernels::OfType integer_kernels() {
  // The sign matters to comparisons and division only, so the rest share their code.
  using Unsigned = std::make_unsigned_t<T>;
  return {
      sizeof(T),
      {Loops::template integers<Unsigned, RW_SUM>, Loops::template integers<Unsigned, RW_PRODUCT>,
       Loops::template integers<T, RW_MIN>, Loops::template integers<T, RW_MAX>,
       Loops::template integers<Unsigned, RW_SUM>, Loops::template integers<std::uint8_t, RW_AND>,
       Loops::template integers<std::uint8_t, RW_OR>,
       Loops::template integers<std::uint8_t, RW_XOR>},
      Loops::template divide_integers<T>};
}

template <class Loops, class Format>
consteval Kernels::OfType real_kernels() {
  return {sizeof(typename Format::Bits),
          {Loops::template reals<Format, RW_SUM>, Loops::template reals<Format, RW_PRODUCT>,
           Loops::template reals<Format, RW_MIN>, Loops::template reals<Format, RW_MAX>,
           Loops::template reals<Format, RW_SUM>},
          Loops::template divide_reals<Format>};
}

template <class Loops>
consteval Kernels make_kernels(const char* name) {
  Kernels kernels{name, {}};
  kernels.types[RW_INT8] = integer_kernels<Loops, std::int8_t>();
  kernels.types[RW_UINT8] = integer_kernels<Loops, std::uint8_t>();
  kernels.types[RW_INT16] = integer_kernels<Loops, std::int16_t>();
  kernels.types[RW_UINT16] = integer_kernels<Loops, std::uint16_t>();
  kernels.types[RW_INT32] = integer_kernels<Loops, std::int32_t>();
  kernels.types[RW_UINT32] = integer_kernels<Loops, std::uint32_t>();
  kernels.types[RW_INT64] = integer_kernels<Loops, std::int64_t>();
  kernels.types[RW_UINT64] = integer_kernels<Loops, std::uint64_t>();
  kernels.types[RW_FLOAT16] = real_kernels<Loops, F16>();
  kernels.types[RW_BFLOAT16] = real_kernels<Loops, BF16>();
  kernels.types[RW_FLOAT32] = real_kernels<Loops, F32>();
  kernels.types[RW_FLOAT64] = real_kernels<Loops, F64>();
  auto& logic = (kernels.types[RW_BOOL] = kernels.types[RW_UINT8]).combine;
  logic[RW_SUM] = logic[RW_MAX] = logic[RW_OR];
  logic[RW_PRODUCT] = logic[RW_MIN] = logic[RW_AND];
  return kernels;
}

}  // namespace rw

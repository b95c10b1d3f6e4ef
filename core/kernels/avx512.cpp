#ifdef __x86_64__
#include <immintrin.h>

#include "kernels/vector.hpp"

namespace rw {
namespace {

struct Avx512 {
  static constexpr std::size_t bytes = 64;

  // The masked forms compile to the plain ones, in which GCC 12 sees uninitialized values.
  template <class Halves, class Operation>
  static Halves through_floats(Halves x, Halves y, Operation operation) {
    constexpr __mmask8 all_8 = 0xff;
    constexpr __mmask16 all_16 = 0xffff;
    const auto part = [&](__m256i u, __m256i v) {
      const __m512 exact =
          operation(_mm512_maskz_cvtph_ps(all_16, u), _mm512_maskz_cvtph_ps(all_16, v));
      return _mm512_maskz_cvtps_ph(all_16, exact, _MM_FROUND_TO_NEAREST_INT);
    };
    const auto u = reinterpret_cast<__m512i>(x);
    const auto v = reinterpret_cast<__m512i>(y);
    const __m256i low = part(_mm512_maskz_extracti64x4_epi64(all_8, u, 0),
                             _mm512_maskz_extracti64x4_epi64(all_8, v, 0));
    const __m256i high = part(_mm512_maskz_extracti64x4_epi64(all_8, u, 1),
                              _mm512_maskz_extracti64x4_epi64(all_8, v, 1));
    return reinterpret_cast<Halves>(
        _mm512_maskz_inserti64x4(all_8, _mm512_castsi256_si512(low), high, 1));
  }
};

}  // namespace

constinit const Kernels avx512_kernels = make_kernels<VectorLoops<Avx512>>("AVX-512");

}  // namespace rw
#endif

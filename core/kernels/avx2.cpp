#ifdef __x86_64__
#include <immintrin.h>

#include "kernels/vector.hpp"

namespace rw {
namespace {

struct Avx2 {
  static constexpr std::size_t bytes = 32;

  template <class Halves, class Operation>
  static Halves through_floats(Halves x, Halves y, Operation operation) {
    const auto part = [&](__m128i u, __m128i v) {
      return _mm256_cvtps_ph(operation(_mm256_cvtph_ps(u), _mm256_cvtph_ps(v)),
                             _MM_FROUND_TO_NEAREST_INT);
    };
    const auto u = reinterpret_cast<__m256i>(x);
    const auto v = reinterpret_cast<__m256i>(y);
    return reinterpret_cast<Halves>(
        _mm256_set_m128i(part(_mm256_extracti128_si256(u, 1), _mm256_extracti128_si256(v, 1)),
                         part(_mm256_castsi256_si128(u), _mm256_castsi256_si128(v))));
  }
};

}  // namespace

constinit const Kernels avx2_kernels = make_kernels<VectorLoops<Avx2>>("AVX2");

}  // namespace rw
#endif

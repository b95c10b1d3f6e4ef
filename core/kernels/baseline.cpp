#ifdef __aarch64__
#include <arm_neon.h>
#endif

#include "kernels/half.hpp"
#include "kernels/vector.hpp"

namespace rw {
namespace {

#if defined(__aarch64__)
constexpr const char* name = "NEON";
#elif defined(__x86_64__)
constexpr const char* name = "SSE2";
#else
constexpr const char* name = "portable";
#endif

struct Baseline {
  static constexpr std::size_t bytes = 16;

  template <class Halves, class Operation>
  static Halves through_floats(Halves x, Halves y, Operation operation) {
#ifdef __aarch64__
    const auto u = reinterpret_cast<float16x8_t>(x);
    const auto v = reinterpret_cast<float16x8_t>(y);
    const float32x4_t low = operation(vcvt_f32_f16(vget_low_f16(u)), vcvt_f32_f16(vget_low_f16(v)));
    const float32x4_t high = operation(vcvt_high_f32_f16(u), vcvt_high_f32_f16(v));
    return reinterpret_cast<Halves>(vcvt_high_f16_f32(vcvt_f16_f32(low), high));
#else
    Halves result{};
    for (std::size_t i = 0; i < bytes / 2; ++i) {
      const float exact = operation(Float16::widen(x[i]), Float16::widen(y[i]));
      result[i] = static_cast<std::int16_t>(Float16::narrow(exact));
    }
    return result;
#endif
  }
};

}  // namespace

constinit const Kernels baseline_kernels = make_kernels<VectorLoops<Baseline>>(name);

}  // namespace rw

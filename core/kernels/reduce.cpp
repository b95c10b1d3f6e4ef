#include "kernels/reduce.hpp"

#ifdef __x86_64__
#include <cpuid.h>
#endif

#include <array>

#include "kernels/default_arithmetic.hpp"
#include "kernels/table.hpp"

namespace rw {
namespace {

#ifdef __x86_64__
constexpr std::array vector_kernels{&baseline_kernels, &avx2_kernels, &avx512_kernels};

// Each needs what CMakeLists.txt compiles it with, and all that the ones before it need.
std::size_t count_usable() {
  __builtin_cpu_init();
  unsigned unused = 0;
  unsigned features = 0;
  __get_cpuid(1, &unused, &unused, &features, &unused);  // clang has no name for F16C
  if (!__builtin_cpu_supports("avx2") || (features & bit_F16C) == 0) return 1;
  const bool has_avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
                          __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
  return has_avx512 ? 3 : 2;
}
#else
constexpr std::array vector_kernels{&baseline_kernels};

std::size_t count_usable() { return 1; }
#endif

bool is_bitwise(rw_reduce_op op) { return op == RW_AND || op == RW_OR || op == RW_XOR; }

}  // namespace

std::span<const Kernels* const> usable_kernels() {
  static const std::size_t count = count_usable();
  return {vector_kernels.data(), count};
}

bool can_reduce(rw_dtype dtype, rw_reduce_op op) {
  if (op < RW_SUM || op > RW_XOR) return false;
  if (dtype == RW_BOOL) return op != RW_AVG;
  if (dtype >= RW_INT8 && dtype <= RW_UINT64) return true;
  return dtype >= RW_FLOAT16 && dtype <= RW_FLOAT64 && !is_bitwise(op);
}

void reduce(const Kernels& kernels, rw_dtype dtype, rw_reduce_op op, void* out, const void* a,
            const void* b, std::uint64_t count) {
  const std::size_t bytes = count * kernels.types[dtype].element_bytes;
  const std::size_t whole = bytes - bytes % kernel_block_bytes;
  if (whole > 0) kernels.types[dtype].combine[op](out, a, b, whole);
  if (whole == bytes) return;
  scalar_kernels.types[dtype].combine[op](static_cast<char*>(out) + whole,
                                          static_cast<const char*>(a) + whole,
                                          static_cast<const char*>(b) + whole, bytes - whole);
}

void divide(const Kernels& kernels, rw_dtype dtype, void* data, std::uint64_t count, int divisor) {
  const std::size_t bytes = count * kernels.types[dtype].element_bytes;
  const std::size_t whole = bytes - bytes % kernel_block_bytes;
  if (whole > 0) kernels.types[dtype].divide(data, whole, divisor);
  if (whole == bytes) return;
  scalar_kernels.types[dtype].divide(static_cast<char*>(data) + whole, bytes - whole, divisor);
}

void reduce(rw_dtype dtype, rw_reduce_op op, void* out, const void* a, const void* b,
            std::uint64_t count) {
  const DefaultArithmetic arithmetic;
  // Plugins call this too, with whatever they were given.
  if (can_reduce(dtype, op)) reduce(*usable_kernels().back(), dtype, op, out, a, b, count);
}

void divide(rw_dtype dtype, void* data, std::uint64_t count, int divisor) {
  const DefaultArithmetic arithmetic;
  if (can_reduce(dtype, RW_AVG)) divide(*usable_kernels().back(), dtype, data, count, divisor);
}

}  // namespace rw

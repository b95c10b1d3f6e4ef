#pragma once

#include <bit>
#include <cstdint>
#include <ostream>
#include <string>
#include <string_view>
#include <type_traits>

#include "rankwise/rankwise.h"

namespace rankwise {

enum class DType : rw_dtype {
  boolean = RW_BOOL,
  int8 = RW_INT8,
  uint8 = RW_UINT8,
  int16 = RW_INT16,
  uint16 = RW_UINT16,
  int32 = RW_INT32,
  uint32 = RW_UINT32,
  int64 = RW_INT64,
  uint64 = RW_UINT64,
  float16 = RW_FLOAT16,
  bfloat16 = RW_BFLOAT16,
  float32 = RW_FLOAT32,
  float64 = RW_FLOAT64,
  float8_e4m3 = RW_FLOAT8_E4M3,
  float8_e5m2 = RW_FLOAT8_E5M2,
  opaque = RW_OPAQUE,
};

/// See `rw_reduce_op` for what each means and which types it takes.
enum class ReduceOp : rw_reduce_op {
  sum = RW_SUM,
  product = RW_PRODUCT,
  min = RW_MIN,
  max = RW_MAX,
  avg = RW_AVG,
  bit_and = RW_AND,
  bit_or = RW_OR,
  bit_xor = RW_XOR,
};

inline std::string_view to_string(DType dtype) {
  const char* name = rw_dtype_name(static_cast<rw_dtype>(dtype));
  return name == nullptr ? "unknown" : name;
}

inline std::string_view to_string(ReduceOp op) {
  const char* name = rw_reduce_op_name(static_cast<rw_reduce_op>(op));
  return name == nullptr ? "unknown" : name;
}

inline std::ostream& operator<<(std::ostream& out, DType dtype) { return out << to_string(dtype); }
inline std::ostream& operator<<(std::ostream& out, ReduceOp op) { return out << to_string(op); }

/// The dtype of a C++ type. Specialise it for your own half-precision or fp8 types; any type left
/// opaque moves as bytes and is checked by its name and size.
template <class T>
inline constexpr DType dtype_of = [] {
  if constexpr (std::is_same_v<T, bool>) {
    return DType::boolean;
  } else if constexpr (std::is_same_v<T, float>) {
    return DType::float32;
  } else if constexpr (std::is_same_v<T, double>) {
    return DType::float64;
  } else if constexpr (std::is_same_v<T, char>) {
    return DType::int8;  // whatever its sign here, so that different machines agree
  } else if constexpr (std::is_integral_v<T> && sizeof(T) <= 8) {
    return static_cast<DType>(RW_INT8 + 2 * std::countr_zero(sizeof(T)) + std::is_unsigned_v<T>);
  } else {
    return DType::opaque;
  }
}();

namespace detail {

template <class T>
const char* type_name() {
  const std::string_view signature = __PRETTY_FUNCTION__;  // "... [with T = Name]"
  const std::size_t start = signature.find("T = ") + 4;
  static const char* const name =
      rw_intern(std::string(signature.substr(start, signature.size() - start - 1)).c_str());
  return name;
}

}  // namespace detail
}  // namespace rankwise

#pragma once

#include <cstdint>

#include "rankwise/types.h"

namespace rw {

bool can_reduce(rw_dtype dtype, rw_reduce_op op);

/// out[i] = a[i] op b[i], for a pair that `can_reduce`. `out` may be `a` or `b`, and no pointer
/// need be aligned. RW_AVG adds; `divide` finishes it.
///
/// An element's bits depend on neither its place, the processor, nor the order of `a` and `b`: -0
/// is less than +0, and a NaN is positive and quiet, with the larger of the operands' payloads.
void reduce(rw_dtype dtype, rw_reduce_op op, void* out, const void* a, const void* b,
            std::uint64_t count);

/// data[i] /= divisor, toward zero for integers.
void divide(rw_dtype dtype, void* data, std::uint64_t count, int divisor);

}  // namespace rw

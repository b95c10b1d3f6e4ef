#pragma once

#include <cstdint>  // for __GLIBC__

/// Compiles a function, with all that it calls, once more for processors with AVX2, and lets the
/// loader pick. Results do not change, as that target has no fused multiply-add.
#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__clang__) && \
    !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
#define RW_WIDE_VECTORS [[gnu::flatten, gnu::target_clones("avx2", "default")]]
#else
#define RW_WIDE_VECTORS
#endif

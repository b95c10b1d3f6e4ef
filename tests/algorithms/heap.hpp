#pragma once

#include <cstdint>

namespace test {

/// Whether `operator new` is counted, which it is not under AddressSanitizer.
extern const bool heap_is_counted;

/// What the whole process has asked of `operator new` so far.
std::uint64_t bytes_allocated();

}  // namespace test

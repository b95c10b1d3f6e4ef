#pragma once

#include <cstddef>

namespace rw {

/// Whether all of these bytes lie in this process's address space. It takes a system call.
bool is_mapped(const void* data, std::size_t bytes);

}  // namespace rw

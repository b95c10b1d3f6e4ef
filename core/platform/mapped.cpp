#include "platform/mapped.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>

namespace rw {

bool is_mapped(const void* data, std::size_t bytes) {
  const auto address = reinterpret_cast<std::uintptr_t>(data);
  const std::uintptr_t lead = address % static_cast<std::uintptr_t>(sysconf(_SC_PAGESIZE));
  return msync(reinterpret_cast<void*>(address - lead), lead + bytes, MS_ASYNC) == 0 ||
         errno != ENOMEM;
}

}  // namespace rw

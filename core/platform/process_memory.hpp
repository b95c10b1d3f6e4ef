// The memory of a descendant process.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace rw {

/// False if the process has no such memory, or has ended. Throws a `Failure` if the system forbids
/// the access.
bool read_process_memory(int pid, std::uintptr_t address, std::span<std::byte> to);
bool write_process_memory(int pid, std::uintptr_t address, std::span<const std::byte> from);

}  // namespace rw

#include "platform/process_memory.hpp"

#include <sys/uio.h>

#include "platform/descriptor.hpp"
#include "support/failure.hpp"

namespace rw {
namespace {

bool transfer(decltype(process_vm_readv)* call, int pid, std::uintptr_t address,
              std::span<const std::byte> local) {
  while (!local.empty()) {
    const iovec here{const_cast<std::byte*>(local.data()), local.size()};
    const iovec there{reinterpret_cast<void*>(address), local.size()};
    const ssize_t moved = call(pid, &here, 1, &there, 1, 0);
    if (moved < 0 && (errno == EPERM || errno == ENOSYS)) {
      fail(RW_ERROR_SETUP,
           "the program's memory cannot be reached ({}); allow ptrace between a process and its "
           "children, as a debugger needs",
           error_text());
    }
    if (moved <= 0) return false;
    address += static_cast<std::size_t>(moved);
    local = local.subspan(static_cast<std::size_t>(moved));
  }
  return true;
}

}  // namespace

bool read_process_memory(int pid, std::uintptr_t address, std::span<std::byte> to) {
  return transfer(process_vm_readv, pid, address, to);
}

bool write_process_memory(int pid, std::uintptr_t address, std::span<const std::byte> from) {
  return transfer(process_vm_writev, pid, address, from);
}

}  // namespace rw

#include "platform/process_watch.hpp"

#include <sys/ioctl.h>
#include <sys/syscall.h>

#include <array>
#include <cstdint>
#include <fstream>

#include "support/text.hpp"

namespace rw {
namespace {

// The last field of a process's `stat` line.
std::optional<int> status_before_reaping(int pid) {
  std::ifstream file("/proc/" + std::to_string(pid) + "/stat");
  std::string line;
  if (!std::getline(file, line)) return std::nullopt;
  const auto status = parse_integer(line.substr(line.rfind(' ') + 1));
  return status ? std::optional(static_cast<int>(*status)) : std::nullopt;
}

// PIDFD_GET_INFO, which older system headers lack.
std::optional<int> status_after_reaping(const Descriptor& handle) {
  struct Info {
    std::uint64_t mask;
    std::array<std::uint32_t, 13> unused;
    std::int32_t status;
  };
  constexpr std::uint64_t has_status = 1U << 3;
  Info info{has_status, {}, 0};
  if (ioctl(handle.get(), _IOWR(0xFF, 11, Info), &info) != 0 || (info.mask & has_status) == 0) {
    return std::nullopt;
  }
  return info.status;
}

}  // namespace

ProcessWatch::ProcessWatch(int pid)
    : pid_(pid), handle_(static_cast<int>(syscall(SYS_pidfd_open, pid, 0))) {}

std::optional<int> ProcessWatch::wait_status() const {
  // In this order, the second has it if the first came too late.
  const auto before = status_before_reaping(pid_);
  const auto after = status_after_reaping(handle_);
  return after ? after : before;
}

}  // namespace rw

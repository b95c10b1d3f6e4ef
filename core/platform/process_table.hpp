#pragma once

#include <sys/types.h>

#include <array>
#include <cstddef>
#include <optional>
#include <vector>

#include "platform/descriptor.hpp"

namespace rw {

struct ProcessEntry {
  pid_t pid = 0;
  pid_t parent = 0;
  pid_t group = 0;
  bool has_ended = false;  // and is yet to be reaped
};

/// Lists the machine's processes; none if /proc does not describe this process's namespace.
/// It does not allocate, so a child forked from a threaded process may use it.
class ProcessTable {
 public:
  ProcessTable();

  std::optional<ProcessEntry> next();

 private:
  Descriptor folder_;
  alignas(8) std::array<char, 8192> names_{};
  std::size_t position_ = 0;
  std::size_t filled_ = 0;
};

/// 0 if it is not known.
pid_t parent_of(pid_t pid);

std::vector<ProcessEntry> descendants_of(pid_t ancestor);

}  // namespace rw

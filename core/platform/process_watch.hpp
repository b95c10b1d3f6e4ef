#pragma once

#include <optional>

#include "platform/descriptor.hpp"

namespace rw {

/// Learns how a process ended that is someone else's child.
class ProcessWatch {
 public:
  /// Make it while the process lives.
  explicit ProcessWatch(int pid);

  /// For a process that is ending or has ended. Before Linux 6.15 there is none once its parent has
  /// reaped it.
  [[nodiscard]] std::optional<int> wait_status() const;

 private:
  int pid_;
  Descriptor handle_;
};

}  // namespace rw

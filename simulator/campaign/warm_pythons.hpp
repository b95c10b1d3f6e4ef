#pragma once

#include <atomic>
#include <optional>
#include <vector>

#include "platform/supervisor.hpp"
#include "process/channel.hpp"
#include "process/host.hpp"

namespace rw::sim {

/// Interpreters that have imported PyTorch, and fork the processes of every run of a program. There
/// is one for each process that a single run would start afresh, with the same hash seed, so that a
/// run goes as its `replay` command does.
class WarmPythons {
 public:
  /// Waits until they are ready, or until `signal` is set. There are none if the program is not in
  /// Python or one cannot start; then each run starts its own, and reports why that fails.
  WarmPythons(const ProgramRun& program, const std::atomic<int>& signal);

  /// The sockets of the fork servers, by the index of the process that each stands for.
  [[nodiscard]] const std::vector<int>& servers() const { return servers_; }

 private:
  bool await_readiness(const std::atomic<int>& signal);

  std::optional<Listener> listener_;  // for its folder
  std::vector<Descriptor> sockets_;
  std::vector<int> servers_;
  std::optional<Supervisor> supervisor_;
};

}  // namespace rw::sim

#pragma once

#include <string>
#include <utility>
#include <vector>

namespace rw {

using Environment = std::vector<std::pair<std::string, std::string>>;

/// One process of a job on this machine.
struct ProcessSlot {
  int node = 0;
  int local_index = 0;  // among the processes of its node
  int local_count = 1;
  int node_devices = 1;
};

inline constexpr int most_ranks = 65536;

/// `processes` is what -n gave, or 0; `devices` lists the nodes by their device counts, or is empty
/// for one node with that many devices, or else 4. With `processes` there is a process a device,
/// filling the nodes in order, and each node counts only the devices in use. Without it, each node
/// gets one process. Throws a `Failure` for numbers that are out of range or do not fit.
std::vector<ProcessSlot> plan_layout(int processes, const std::vector<int>& devices);

/// Each process's node.
inline std::vector<int> nodes_of(const std::vector<ProcessSlot>& layout) {
  std::vector<int> nodes;
  nodes.reserve(layout.size());
  for (const ProcessSlot& slot : layout) nodes.push_back(slot.node);
  return nodes;
}

/// RANK, WORLD_SIZE, LOCAL_RANK, LOCAL_WORLD_SIZE, GROUP_RANK and the node's device count.
Environment launcher_variables(const std::vector<ProcessSlot>& layout, int index);

}  // namespace rw

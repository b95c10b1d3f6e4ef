#include "launch/layout.hpp"

#include <algorithm>
#include <cstdint>

#include "support/failure.hpp"
#include "support/settings.hpp"
#include "support/text.hpp"

namespace rw {

std::vector<ProcessSlot> plan_layout(int processes, const std::vector<int>& devices) {
  if (processes < 0 || processes > most_ranks) {
    fail(RW_ERROR_INVALID_ARGUMENT, "{} ranks were asked for; give a number from 1 to {}",
         processes, most_ranks);
  }
  const std::vector<int> nodes =
      devices.empty() ? std::vector{processes > 0 ? processes : 4} : devices;
  std::int64_t total = 0;
  for (const int count : nodes) {
    if (count < 1) {
      fail(RW_ERROR_INVALID_ARGUMENT, "a node cannot have {} devices; give each one or more",
           count);
    }
    total += count;
  }
  if (total > most_ranks) {
    fail(RW_ERROR_INVALID_ARGUMENT, "the nodes have {} devices in all; give at most {}", total,
         most_ranks);
  }
  if (processes > total) {
    fail(RW_ERROR_INVALID_ARGUMENT,
         "{} ranks need a device each, but the nodes have {}; ask for fewer ranks or more devices",
         processes, counted(total, "device"));
  }

  std::vector<ProcessSlot> layout;
  for (int node = 0; node < static_cast<int>(nodes.size()); ++node) {
    if (processes == 0) {
      layout.push_back({node, 0, 1, nodes[node]});
      continue;
    }
    const int used = std::min(nodes[node], processes - static_cast<int>(layout.size()));
    for (int local = 0; local < used; ++local) layout.push_back({node, local, used, used});
  }
  return layout;
}

Environment launcher_variables(const std::vector<ProcessSlot>& layout, int index) {
  const ProcessSlot& slot = layout.at(index);
  return {{"RANK", std::to_string(index)},
          {"WORLD_SIZE", std::to_string(layout.size())},
          {"LOCAL_RANK", std::to_string(slot.local_index)},
          {"LOCAL_WORLD_SIZE", std::to_string(slot.local_count)},
          {"GROUP_RANK", std::to_string(slot.node)},
          {settings::devices.name, std::to_string(slot.node_devices)}};
}

}  // namespace rw

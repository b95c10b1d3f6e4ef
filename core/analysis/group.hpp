#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "analysis/call.hpp"

namespace rw {

/// What a report needs to know of a group.
struct GroupIdentity {
  std::uint64_t id = 0;
  std::string name;
  int size = 0;
  std::vector<std::int32_t> world_ranks;  // empty if they are 0 to size - 1

  [[nodiscard]] int world_rank(int rank) const {
    return world_ranks.empty() ? rank : world_ranks[static_cast<std::size_t>(rank)];
  }
};

/// The last collectives on which a group agreed, as its first member called them.
struct AgreedHistory {
  struct Entry {
    const char* name = nullptr;
    std::uint64_t number = 0;
    rw_site site{};
  };

  void record(const Call& call) {
    if (!call.bookkeeping) record({call.name(), call.number, call.site});
  }
  void record(const Entry& entry) { entries = {entries[1], entries[2], entry}; }

  [[nodiscard]] std::vector<Finding::Call> calls(const GroupIdentity& group) const {
    std::vector<Finding::Call> listed;
    for (const Entry& entry : entries) {
      if (entry.name == nullptr) continue;
      listed.push_back({{group.world_rank(0)},
                        entry.name,
                        std::string(or_empty(entry.site.file)),
                        static_cast<int>(entry.site.line),
                        "#" + std::to_string(entry.number)});
    }
    return listed;
  }

  std::array<Entry, 3> entries{};
};

template <class Archive>
void fields(Archive& archive, GroupIdentity& group) {
  archive(group.id, group.name, group.size, group.world_ranks);
}

template <class Archive>
void fields(Archive& archive, AgreedHistory& history) {
  for (auto& entry : history.entries) archive(entry.name, entry.number, entry.site);
}

}  // namespace rw

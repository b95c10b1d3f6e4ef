// For a host that learns of processes and groups as the program makes them.
#include "engine/engine.hpp"

namespace rw::sim {

Process& Engine::add_process(int node) {
  constexpr std::size_t most = 16384;
  processes_.reserve(most);  // so that none ever moves
  if (processes_.size() == most) {
    fail(RW_ERROR_SETUP, "the program starts more than {} processes; simulate fewer", most);
  }
  Process& process = processes_.emplace_back();
  process.index = static_cast<int>(processes_.size()) - 1;
  process.node = node;
  return process;
}

Group& Engine::add_group(GroupIdentity identity, std::span<Process* const> members) {
  Group& group = groups_[identity.id];
  group.identity = std::move(identity);
  group.opened = group.identity.size;
  group.members.resize(members.size());
  for (int rank = 0; rank < group.identity.size; ++rank) {
    group.member(rank).process = members[static_cast<std::size_t>(rank)];
    const auto ranks = static_cast<std::size_t>(group.identity.world_rank(rank)) + 1;
    operations_of_rank_.resize(std::max(operations_of_rank_.size(), ranks));
  }
  return group;
}

bool Engine::abandon(Op& op) {
  if (op.ended || op.blockers > 0) return false;
  end(op, op.time + 1);
  run_startable();
  while (!held_.empty()) release_next();
  return true;
}

}  // namespace rw::sim

// Who survives when a group shrinks, by the rules that the control links follow in a real job.
#include "engine/engine.hpp"
#include "faults/faults.hpp"

namespace rw::sim {

void Faults::begin_shrink(Thread& thread, Shrink&& request) {
  if (request.members.empty()) return;
  for (const MemberId member : request.members) engine_.group_of(thread, member);
  thread.process->last_call = "shrink";
  thread.process->last_site = request.site;
  thread.state = Thread::State::halted;
  pause_of(thread).shrink = std::move(request);
}

// The same for sound processes that reach each other.
int Faults::side_of(const Process& process) const {
  return std::ranges::find_if(engine_.processes_,
                              [&](const Process& other) {
                                return &other == &process ||
                                       (other.health == Process::Health::sound && !other.ended &&
                                        reaches(other, process));
                              })
      ->index;
}

bool Faults::hears_of_survivors(const Group& group, const Process& process) const {
  for (std::size_t rank = 0; group.survivors && rank < group.members.size(); ++rank) {
    const bool survives = group.survivors->bytes[rank] != std::byte{0};
    if (survives && reaches(*group.members[rank].process, process)) return true;
  }
  return false;
}

std::vector<Faults::Party> Faults::parties() {
  std::map<std::pair<std::uint64_t, int>, Party> by_group_and_side;
  for (Thread* thread : blocked_threads()) {
    const Pause& pause = pause_of(*thread);
    if (!pause.shrink) continue;
    const MemberId first = pause.shrink->members.front();
    Group& group = engine_.groups_.at(first.group);
    const std::int64_t deadline = later_by(pause.since, group.member(first.rank).timeout_ns);
    Party& party = by_group_and_side[{first.group, side_of(*thread->process)}];
    party.deadline = party.threads.empty() ? deadline : std::min(party.deadline, deadline);
    party.group = &group;
    party.threads.push_back(thread);
    for (const MemberId member : pause.shrink->members) party.ranks.push_back(member.rank);
  }
  std::vector<Party> found;
  for (auto& [key, party] : by_group_and_side) {
    std::ranges::sort(party.ranks);
    const Process& own = *party.threads.front()->process;
    const bool is_late = hears_of_survivors(*party.group, own);
    for (int rank = 0; rank < party.group->identity.size && !is_late; ++rank) {
      const Member& member = party.group->member(rank);
      const Process& process = *member.process;
      const bool is_gone =
          member.released || process.ended || process.health == Process::Health::crashed;
      if (!std::ranges::binary_search(party.ranks, rank) && !(is_gone && reaches(process, own))) {
        party.awaited.push_back(rank);
      }
    }
    found.push_back(std::move(party));
  }
  return found;
}

void Faults::conclude(const Party& party) {
  // Those that stay silent may be going on by themselves, so only one side may have the right to.
  const bool has_quorum =
      party.ranks.size() > party.awaited.size() ||
      (party.ranks.size() == party.awaited.size() && party.ranks.front() < party.awaited.front());
  Group& group = *party.group;
  if (has_quorum && !group.survivors) {
    const auto flags = make_payload();
    flags->bytes.resize(group.members.size());
    std::ranges::fill(flags->bytes, std::byte{0});
    for (const int rank : party.ranks) flags->bytes[static_cast<std::size_t>(rank)] = std::byte{1};
    group.survivors = flags;
  }
  Time time = 0;
  for (const Thread* thread : party.threads) time = std::max(time, thread->clock);
  for (Thread* thread : party.threads) {
    const rw_site site = std::exchange(pause_of(*thread).shrink, std::nullopt)->site;
    thread->clock = time;
    if (has_quorum) {
      thread->reply.deliveries.push_back({0, group.survivors, nullptr});
      engine_.wake(*thread);
      continue;
    }
    const std::string message = fmt::format(
        "shrink timed out: {} of group \"{}\" stayed silent, and may be going on without this one",
        counted(party.awaited.size(), "rank"), group.identity.name);
    wake_with(*thread, {{}, RW_ERROR_TIMEOUT, -1, message}, "shrink", site);
  }
}

}  // namespace rw::sim

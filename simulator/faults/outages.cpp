// How a group fails on its members: by a loss that they hear of, or by their timeouts.
#include <limits>

#include "engine/hang_graph.hpp"
#include "faults/faults.hpp"

namespace rw::sim {
namespace {

constexpr std::int64_t never = std::numeric_limits<std::int64_t>::max();

bool is_open(const Op& op) { return !op.ended && !op.delivered; }

void doom(Group& group, int rank, Outage outage) {
  Member& member = group.member(rank);
  if (member.outage || member.closed) return;
  outage.member = {group.identity.id, rank};
  member.outage = std::make_shared<const Outage>(std::move(outage));
}

// What fails its group at once. A rank that aborts because it has failed is reported for that, and
// PyTorch aborts whatever is pending when it closes, so neither hides a hang in a sound run.
std::optional<Outage> loss_of(const Group& group, int rank, bool after_fault) {
  const Member& member = group.member(rank);
  if (member.process->health == Process::Health::crashed && !member.closed) {
    return Outage{{}, RW_ERROR_PEER_LOST, rank, "the simulator crashed it"};
  }
  const bool is_deliberate = !member.process->failed && !group.sees_use;
  if (!member.aborted || !(after_fault || is_deliberate)) return std::nullopt;
  return Outage{{},
                RW_ERROR_PEER_LOST,
                -1,
                fmt::format("rank {} aborted group \"{}\"", group.identity.world_rank(rank),
                            group.identity.name)};
}

}  // namespace

std::int64_t Faults::later_by(std::int64_t time, std::int64_t length) {
  return time + std::min(length, never - time);
}

// Virtual time stands still while any rank can move, so a thread blocked when it is first seen to.
Faults::Pause& Faults::pause_of(const Thread& thread) {
  Pause& pause = pauses_[key_of(thread)];
  if (pause.clock != thread.clock) pause = {thread.clock, engine_.virtual_ns_};
  return pause;
}

std::vector<Thread*> Faults::blocked_threads() const {
  std::vector<Thread*> blocked;
  for (Process& process : engine_.processes_) {
    if (process.health != Process::Health::sound) continue;
    for (Thread& thread : process.threads) {
      if (thread.state != Thread::State::running) blocked.push_back(&thread);
    }
  }
  return blocked;
}

void Faults::spread_losses(Group& group) {
  const bool after_fault = has_struck();
  // A death comes first, since the aborts may be its echoes.
  for (const bool of_death : {true, false}) {
    for (int lost = 0; lost < group.identity.size; ++lost) {
      const std::optional<Outage> loss = loss_of(group, lost, after_fault);
      if (!loss || (loss->lost_rank >= 0) != of_death) continue;
      const Process& source = *group.member(lost).process;
      bool all_hear = true;
      for (int rank = 0; rank < group.identity.size; ++rank) {
        const bool hears = reaches(source, *group.member(rank).process);
        if (hears) doom(group, rank, *loss);
        all_hear = all_hear && hears;
      }
      if (all_hear) return;
    }
  }
}

// A rank that got an error may give up on the groups that it had, and those who wait for it there
// get an error in turn. To leave a group that was made since is a fault of the program's.
void Faults::spread_departures(Group& group) {
  for (const Meeting& meeting : group.meetings) {
    for (std::size_t place = 0; place < meeting.ops.size(); ++place) {
      const Member& absent = group.member(meeting.rank_at(place));
      const bool gave_up = (absent.closed || absent.process->ended) && may_give_up(group, absent);
      if (meeting.ops[place] || !gave_up) continue;
      const std::string message =
          fmt::format("rank {} has left group \"{}\"",
                      group.identity.world_rank(meeting.rank_at(place)), group.identity.name);
      bool all_hear = true;
      for (const OpPtr& op : meeting.ops) {
        if (!op) continue;
        const bool hears = reaches(*absent.process, *op->process);
        if (hears) doom(group, op->member.rank, {{}, RW_ERROR_PEER_LOST, -1, message});
        all_hear = all_hear && hears;
      }
      if (all_hear) break;
    }
  }
}

void Faults::wake_with(Thread& thread, Outage outage, const char* call, rw_site site) {
  constexpr std::size_t most_shown = 4;
  const char* error = outage.status == RW_ERROR_TIMEOUT ? "a timeout" : "peer_lost";
  const Sighting sighting{error, call, rw::describe(site)};
  if (first_sightings_.size() < most_shown && !sightings_.contains(sighting)) {
    first_sightings_.push_back(sighting);
  }
  sightings_[sighting].insert(thread.process->first_rank);
  thread.process->last_outage = ++outages_told_;
  thread.reply.outage = std::make_shared<const Outage>(std::move(outage));
  engine_.wake(thread);
}

// What shares a stream with the member's operations goes on once those are aborted.
void Faults::unblock_other_groups(const Process& process, const Member& failed) {
  for (const OpPtr& op : process.pending) {
    if (op->membership != &failed) continue;
    std::erase_if(op->followers, [&](Op* follower) {
      if (follower->group == op->group) return false;
      follower->after.erase_if([&](const OpPtr& earlier) { return earlier == op; });
      if (--follower->blockers == 0) engine_.startable_.push_back(follower);
      return true;
    });
  }
  engine_.run_startable();
}

bool Faults::tell(Thread& thread) {
  // What it waits for may be queued behind the operation that has failed.
  const auto has_failed = [](const OpPtr& op) { return is_open(*op) && op->membership->outage; };
  const auto is_held_up = [&](const OpPtr& op) {
    return is_open(*op) && std::ranges::any_of(op->after, has_failed);
  };
  const OpPtr* failed = std::ranges::find_if(thread.awaited, has_failed);
  if (failed == thread.awaited.end()) {
    const OpPtr* held_up = std::ranges::find_if(thread.awaited, is_held_up);
    if (held_up == thread.awaited.end()) return false;
    failed = std::ranges::find_if((*held_up)->after, has_failed);
  }
  if (thread.state == Thread::State::contacting) {
    engine_.wake(thread);  // errors come from waits
    return true;
  }
  const OpPtr op = *failed;
  if (!op->failure) op->failure = std::make_shared<const Finding>();  // for the journal to show
  wake_with(thread, *op->membership->outage, op->call.name(), op->call.site);
  unblock_other_groups(*thread.process, *op->membership);
  return true;
}

bool Faults::spread_news() {
  for (auto& [id, group] : engine_.groups_) {
    spread_losses(group);
    if (outages_told_ > 0) spread_departures(group);
  }
  bool any_moved = false;
  for (Thread* thread : blocked_threads()) any_moved = tell(*thread) || any_moved;
  for (const Party& party : parties()) {
    if (!party.awaited.empty()) continue;
    conclude(party);
    any_moved = true;
  }
  if (any_moved) engine_.idle_nudges_ = 0;
  return any_moved;
}

// Those up to `horizon`. A hang that would be one without the fault is left to be reported.
std::vector<std::pair<std::int64_t, Thread*>> Faults::timeouts(std::span<Thread* const> blocked,
                                                               std::int64_t horizon) {
  std::vector<std::pair<std::int64_t, Thread*>> due;
  for (Thread* thread : blocked) {
    if (thread->gives_up_at) continue;
    std::optional<std::int64_t> patience;
    for (const OpPtr& op : thread->awaited) {
      if (is_open(*op)) patience = std::min(patience.value_or(never), op->membership->timeout_ns);
    }
    if (!patience) continue;
    const std::int64_t deadline = later_by(pause_of(*thread).since, *patience);
    if (deadline <= horizon) due.emplace_back(deadline, thread);
  }
  if (due.empty()) return due;

  std::set<const Group*> divided;
  for (const auto& [id, group] : engine_.groups_) {
    if (is_divided(group)) divided.insert(&group);
  }
  const HangGraph graph(engine_.processes_, [](const Process& process) {
    return process.health != Process::Health::sound;
  });
  const std::set<const Thread*> stuck(graph.stuck_threads().begin(), graph.stuck_threads().end());
  std::erase_if(due, [&](const auto& one) {
    return stuck.contains(one.second) &&
           std::ranges::none_of(one.second->awaited, [&](const OpPtr& op) {
             return is_open(*op) && divided.contains(op->group);
           });
  });
  return due;
}

void Faults::time_out(Thread& thread) {
  const std::chrono::nanoseconds waited(engine_.virtual_ns_ - pause_of(thread).since);
  const std::string message =
      fmt::format("a wait timed out after {} of virtual time", describe_duration(waited));
  for (const OpPtr& op : thread.awaited) {
    if (is_open(*op)) doom(*op->group, op->member.rank, {{}, RW_ERROR_TIMEOUT, -1, message});
  }
  tell(thread);
}

bool Faults::fail_joins() {
  const auto is_gone = [&](const Process& process) {
    return process.health != Process::Health::sound;
  };
  const auto gone = std::ranges::find_if(engine_.processes_, is_gone);
  if (gone == engine_.processes_.end()) return false;
  const std::string message =
      fmt::format("opening the job timed out, as rank {} never came", gone->first_rank);
  bool any_moved = false;
  for (Thread* thread : blocked_threads()) {
    if (thread->state != Thread::State::joining) continue;
    const rw_site site = std::exchange(thread->process->joining, std::nullopt)->site;
    --engine_.joining_;
    wake_with(*thread, {{}, RW_ERROR_TIMEOUT, -1, message}, "open", site);
    any_moved = true;
  }
  return any_moved;
}

bool Faults::advance(std::optional<std::int64_t> next_poll) {
  if (spread_news()) return true;
  const std::vector<Thread*> blocked = blocked_threads();
  std::optional<std::int64_t> next;
  const auto consider = [&](std::int64_t time) { next = std::min(next.value_or(never), time); };
  for (const Thread* thread : blocked) {
    if (const auto until = pause_of(*thread).delayed_until) consider(*until);
  }
  const std::vector<Party> shrinking = parties();
  for (const Party& party : shrinking) consider(party.deadline);
  std::vector<std::pair<std::int64_t, Thread*>> waiting;
  if (has_struck() || !shrinking.empty()) {
    waiting = timeouts(blocked, std::min(next.value_or(never), next_poll.value_or(never)));
  }
  for (const auto& [deadline, thread] : waiting) consider(deadline);
  if (!next || (next_poll && *next_poll < *next)) return !next_poll && fail_joins();

  const std::int64_t now = engine_.virtual_ns_ = std::max(engine_.virtual_ns_, *next);
  engine_.idle_nudges_ = 0;
  // At one instant, a rank that comes back is in time, and one that times out may join a shrink.
  bool any_moved = false;
  for (Thread* thread : blocked) {
    const auto until = pause_of(*thread).delayed_until;
    if (!until || *until > now) continue;
    end_delay(*thread);
    any_moved = true;
  }
  if (any_moved) return true;
  for (const auto& [deadline, thread] : waiting) {
    if (deadline > now) continue;
    time_out(*thread);
    any_moved = true;
  }
  if (any_moved) return true;
  for (const Party& party : shrinking) {
    if (party.deadline <= now) conclude(party);
  }
  return true;
}

}  // namespace rw::sim

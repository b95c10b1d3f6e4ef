#include "engine/journal.hpp"

#include <algorithm>

namespace rw::sim {
namespace {

using State = Timeline::State;

void note_outcome(Timeline::Step& step, const Op& op) {
  if (!op.ended && op.delivered && op.failure) step.state = State::failed;  // by an outage
  if (!op.ended) return;
  step.ended = op.time;
  step.state = op.failure ? State::failed : State::done;
}

bool is_awaited(const Op& op) {
  return std::ranges::any_of(op.process->threads, [&](const Thread& thread) {
    return std::ranges::any_of(thread.awaited, [&](const OpPtr& one) { return one == &op; });
  });
}

std::vector<int> late_ranks(const Meeting& meeting) {
  std::vector<int> late;
  for (std::size_t place = 0; place < meeting.ops.size(); ++place) {
    const OpPtr& op = meeting.ops[place];
    if (op && op->blockers == 0) continue;
    late.push_back(meeting.group->identity.world_rank(meeting.rank_at(place)));
  }
  return late;
}

}  // namespace

// A page has to open in a browser, so the ranks of a large job share a fixed number of calls.
std::size_t Journal::room() const {
  return std::clamp<std::size_t>((std::size_t{1} << 17) / tracks_.size(), 16, 1000);
}

Journal::Track& Journal::track_of(int rank) {
  const auto index = static_cast<std::size_t>(rank);
  if (index >= tracks_.size()) tracks_.resize(index + 1);
  return tracks_[index];
}

void Journal::keep(const OpPtr& op) {
  add(op, key_of_meeting(*op));
  Track& track = track_of(op->world_rank);
  settle(track);
  trim(track);
}

void Journal::add(const OpPtr& op, std::uint64_t meeting) {
  Track& track = track_of(op->world_rank);
  track.process = op->process;
  Entry& entry = track.entries.emplace_back();
  entry.op = op;
  entry.step.call = op->call;
  entry.step.group = identity_of(*op);
  entry.step.meeting = meeting;
  entry.step.issued = op->issue_time;
  track.open.push_back(std::prev(track.entries.end()));
}

std::uint64_t Journal::key_of_meeting(const Op& op) {
  if (!is_transfer(op.call.kind)) return hash_of(op.member.group, op.sequence);
  if (op.meeting->issued == 1) return half_issued_[op.meeting] = ++transfers_;
  return half_issued_.extract(op.meeting).mapped();
}

std::shared_ptr<const GroupIdentity> Journal::identity_of(const Op& op) {
  const GroupIdentity& current = op.group->identity;
  std::weak_ptr<GroupIdentity>& known = groups_[current.id];
  auto identity = known.lock();
  if (!identity) known = identity = std::make_shared<GroupIdentity>(current);
  if (op.member.rank == 0) identity->name = current.name;  // which has the last word on it
  return identity;
}

// Lets go of what has ended, and with it of the payloads.
void Journal::settle(Track& track) {
  std::erase_if(track.open, [&](std::list<Entry>::iterator entry) {
    if (!entry->op->ended) return false;
    note_outcome(entry->step, *entry->op);
    entry->op.reset();
    if (entry->step.call.bookkeeping && entry->step.state == State::done) {
      track.entries.erase(entry);
    }
    return true;
  });
}

// What is still open stays however old it is, since it may be what hangs.
void Journal::trim(Track& track) const {
  auto entry = track.entries.begin();
  while (track.entries.size() - track.open.size() > room()) {
    while (entry->op) ++entry;
    entry = track.entries.erase(entry);
    ++track.forgotten;
  }
}

void Journal::copy(const Track& track, Timeline::Track& copied, Timeline& timeline) const {
  copied.forgotten = track.forgotten;
  copied.ended = track.process != nullptr && track.process->ended;
  std::unordered_map<const Op*, std::size_t> places;
  for (const Entry& entry : track.entries) {
    if (copied.steps.size() == 2 * room()) {
      ++copied.forgotten;
      continue;
    }
    Timeline::Step& step = copied.steps.emplace_back(entry.step);
    if (!entry.op) continue;
    const Op& op = *entry.op;
    places.emplace(&op, copied.steps.size() - 1);
    if (is_awaited(op)) step.state = State::awaited;
    for (const OpPtr& earlier : op.after) {
      const auto place = places.find(earlier.get());
      if (!step.behind && place != places.end()) step.behind = place->second;
    }
    if (op.meeting != nullptr && op.meeting->group != nullptr &&
        !timeline.late.contains(step.meeting)) {
      timeline.late.emplace(step.meeting, late_ranks(*op.meeting));
    }
  }
}

std::shared_ptr<const Timeline> Journal::close(const std::vector<Process>& processes) {
  auto timeline = std::make_shared<Timeline>();
  timeline->goes_on_after_errors = keep_going_;
  for (const Process& process : processes) {
    for (int rank = process.first_rank; rank < process.first_rank + process.rank_count; ++rank) {
      if (track_of(rank).process == nullptr) track_of(rank).process = &process;
    }
    for (const OpPtr& op : process.pending) {
      const bool was_refused = op->meeting == nullptr && !op->ended;
      if (was_refused) add(op, 0);
    }
  }
  timeline->tracks.resize(tracks_.size());
  for (std::size_t rank = 0; rank < tracks_.size(); ++rank) {
    settle(tracks_[rank]);
    trim(tracks_[rank]);
    copy(tracks_[rank], timeline->tracks[rank], *timeline);
  }
  return timeline;
}

}  // namespace rw::sim

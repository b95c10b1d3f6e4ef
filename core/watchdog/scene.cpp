#include "watchdog/scene.hpp"

#include <algorithm>
#include <set>

#include "analysis/matching.hpp"

namespace rw::watchdog {
namespace {

using record::Event;
using record::History;

rw_op_kind opposite_of(rw_op_kind kind) { return kind == RW_OP_SEND ? RW_OP_RECV : RW_OP_SEND; }

struct Count {
  std::uint64_t calls;
  std::uint32_t tags;
};

Count issued(const Scene::Seat& seat, rw_op_kind kind, int peer) {
  const record::Traffic traffic = seat.traffic_with(peer);
  return kind == RW_OP_SEND ? Count{traffic.sends, traffic.send_tags}
                            : Count{traffic.recvs, traffic.recv_tags};
}

// With checks off the user has accepted calls that differ, as long as they can end.
bool keeps_from_ending(FindingKind kind) {
  return kind == FindingKind::op_mismatch || kind == FindingKind::root_mismatch ||
         kind == FindingKind::group_mismatch || kind == FindingKind::count_mismatch;
}

std::optional<Finding> compare_transfers(const Scene::Group& group) {
  for (const auto& [rank, seat] : group.seats) {
    for (const auto& [key, send] : seat.calls) {
      const Scene::Seat* peer = group.seat(send->call.peer);
      if (send->call.kind != RW_OP_SEND || send->abridged || peer == nullptr) continue;
      const Event* recv = peer->transfer(RW_OP_RECV, rank, send->sequence);
      if (recv == nullptr || recv->abridged) continue;
      if (auto finding = compare_transfer(*group.identity, send->call, recv->call)) return finding;
    }
  }
  return std::nullopt;
}

}  // namespace

const Event* Scene::Seat::collective(std::uint64_t sequence) const {
  return transfer(0, 0, sequence);
}

const Event* Scene::Seat::transfer(rw_op_kind kind, int peer, std::uint64_t sequence) const {
  const auto found = calls.find({kind, peer, sequence});
  return found == calls.end() ? nullptr : found->second;
}

record::Traffic Scene::Seat::traffic_with(int peer) const {
  const auto found = std::ranges::lower_bound(member->traffic, peer, {}, &record::Traffic::peer);
  return found != member->traffic.end() && found->peer == peer ? *found : record::Traffic{peer};
}

const Scene::Seat* Scene::Group::seat(int rank) const {
  const auto found = seats.find(rank);
  return found == seats.end() ? nullptr : &found->second;
}

Scene::Scene(std::span<const Statement> statements, std::uint64_t failed_group)
    : statements_(statements), failed_group_(failed_group) {
  // A farewell is final, while its rank's own statement may be older or come from a failed group.
  for (const Statement& statement : statements) {
    for (const History& history : statement.departed) seat_members(history, nullptr);
  }
  for (const Statement& statement : statements) {
    for (const History& history : statement.ranks) seat_members(history, &statement);
  }
  mark_ending_groups();
  for (const Statement& statement : statements) {
    for (const History& history : statement.ranks) find_meetings(history);
  }
  for (auto& [id, group] : groups_) {
    if (static_cast<std::size_t>(group.identity->size) <= sides_left_) compare_calls(group);
  }
}

void Scene::seat_members(const History& history, const Statement* process) {
  std::vector<Seat*> seats;
  for (const record::Member& member : history.members) {
    seats.push_back(nullptr);
    if (process == nullptr && !member.closed) continue;
    Group& group =
        groups_.try_emplace(member.group.id, Group{&member.group, is_on_gpu(member), member.checks})
            .first->second;
    if (group.identity->size != member.group.size) continue;
    const auto [seat, is_new] =
        group.seats.try_emplace(member.rank, Seat{process, &history, &member});
    if (is_new) seats.back() = &seat->second;
  }
  for (const Event& event : history.events) {
    Seat* seat = seats[event.member];
    if (seat == nullptr || event.kind != Event::Kind::call) continue;
    const bool transfers = is_transfer(event.call.kind);
    seat->calls[{transfers ? event.call.kind : 0, transfers ? event.call.peer : 0,
                 event.sequence}] = &event;
  }
}

void Scene::mark_ending_groups() {
  for (const Statement& statement : statements_) {
    for (const std::uint64_t id : statement.condemned) {
      const auto group = groups_.find(id);
      if (group != groups_.end() && id != failed_group_) group->second.is_condemned = true;
    }
  }
  const auto has_failed = [](const auto& seat) {
    return seat.second.member->failure >= RW_ERROR_TIMEOUT;
  };
  for (auto& [id, group] : groups_) {
    group.is_ending =
        group.is_condemned || (id != failed_group_ && std::ranges::any_of(group.seats, has_failed));
  }
}

bool Scene::is_unfinished(const Seat& seat, const Event& event) const {
  if (event.state == Event::State::pending) return true;
  return event.state == Event::State::failed && event.failure != RW_ERROR_MISMATCH &&
         seat.member->group.id == failed_group_;
}

void Scene::find_meetings(const History& history) {
  for (const Event& event : history.events) {
    const record::Member& member = history.members[event.member];
    const Group& group = groups_.at(member.group.id);
    const Seat* seat = group.seat(member.rank);
    if (event.kind != Event::Kind::call || seat == nullptr || seat->member != &member ||
        member.closed || !is_unfinished(*seat, event)) {
      continue;
    }
    const bool transfers = is_transfer(event.call.kind);
    if (!transfers && seat->collective(event.sequence) != &event) continue;
    const auto known = meeting_of_.find(&event);
    const Meeting* meeting = known != meeting_of_.end() ? known->second
                             : transfers                ? meet_peer(group, *seat, event)
                                                        : meet_all(group, event.sequence);
    if (meeting == nullptr) continue;
    if (known == meeting_of_.end()) {
      for (const Side& side : meeting->sides) {
        if (side.event != nullptr) meeting_of_.emplace(side.event, meeting);
      }
    }
    pending_[&history].push_back({seat, &event, meeting});
  }
}

const Scene::Meeting* Scene::meet_all(const Group& group, std::uint64_t sequence) {
  const auto size = static_cast<std::size_t>(group.identity->size);
  if (size > sides_left_) return nullptr;
  sides_left_ -= size;
  Meeting& meeting = meetings_.emplace_back(Meeting{&group, std::vector<Side>(size)});
  for (int rank = 0; Side & side : meeting.sides) {
    side.rank = rank++;
    side.seat = group.seat(side.rank);
    if (side.seat == nullptr) continue;
    side.event = side.seat->collective(sequence);
    side.is_absent = side.event == nullptr && side.seat->member->collectives <= sequence;
  }
  return &meeting;
}

const Scene::Meeting* Scene::meet_peer(const Group& group, const Seat& seat, const Event& event) {
  const int rank = seat.member->rank;
  Side other{event.call.peer, group.seat(event.call.peer)};
  if (other.seat != nullptr) {
    const rw_op_kind kind = opposite_of(event.call.kind);
    const Count theirs = issued(*other.seat, kind, rank);
    if (theirs.tags == 0 && issued(seat, event.call.kind, other.rank).tags == 0) {
      other.event = other.seat->transfer(kind, rank, event.sequence);
      other.is_absent = other.event == nullptr && theirs.calls <= event.sequence;
    } else {
      match_by_tag(seat, event, other);
    }
  }
  Meeting& meeting = meetings_.emplace_back(Meeting{&group, {{rank, &seat, &event}, other}});
  if (event.call.kind == RW_OP_RECV) std::swap(meeting.sides[0], meeting.sides[1]);
  return &meeting;
}

// The unfinished transfers of one tag pair off in order, but only if as many have ended on each
// side: a recv can end before its send does. The totals show whether that is so for every tag.
void Scene::match_by_tag(const Seat& seat, const Event& event, Side& other) const {
  const auto survey = [&](const Seat& of, rw_op_kind kind, int peer,
                          std::vector<const Event*>& same_tag) {
    Count ended = issued(of, kind, peer);
    const auto end = of.calls.lower_bound({kind, peer + 1, 0});
    for (auto next = of.calls.lower_bound({kind, peer, 0}); next != end; ++next) {
      const Event& one = *next->second;
      if (!is_unfinished(of, one)) continue;
      --ended.calls;
      ended.tags -= record::tag_digest(one.call.tag);
      if (one.call.tag == event.call.tag) same_tag.push_back(&one);
    }
    return std::pair(ended.calls, ended.tags);
  };
  std::vector<const Event*> ours;
  std::vector<const Event*> theirs;
  if (survey(seat, event.call.kind, other.rank, ours) !=
      survey(*other.seat, opposite_of(event.call.kind), seat.member->rank, theirs)) {
    return;
  }
  const auto place = static_cast<std::size_t>(std::ranges::find(ours, &event) - ours.begin());
  other.is_absent = place >= theirs.size();
  if (!other.is_absent) other.event = theirs[place];
}

void Scene::compare_calls(Group& group) const {
  std::set<std::uint64_t> sequences;
  std::uint64_t issued_by_all = ~std::uint64_t{0};
  for (const auto& [rank, seat] : group.seats) {
    issued_by_all = std::min(issued_by_all, seat.member->collectives);
    for (const auto& [key, event] : seat.calls) {
      if (!is_transfer(event->call.kind)) sequences.insert(event->sequence);
    }
  }
  std::vector<const Call*> calls(static_cast<std::size_t>(group.identity->size));
  for (const std::uint64_t sequence : sequences) {
    const Call* first = nullptr;
    bool has_ended = false;
    for (const auto& [rank, seat] : group.seats) {
      const Event* event = seat.collective(sequence);
      const bool is_whole = event != nullptr && !event->abridged;
      calls[static_cast<std::size_t>(rank)] = is_whole ? &event->call : nullptr;
      if (is_whole && first == nullptr) first = &event->call;
      has_ended |= event != nullptr && !is_unfinished(seat, *event);
    }
    if (first == nullptr) continue;
    if (auto finding = compare_collective(*group.identity, calls, group.history)) {
      // On the host the core's checks report it when all have come, and the group goes on.
      if (group.checks ? !group.on_gpu : has_ended || !keeps_from_ending(finding->kind)) continue;
      group.crossing.show(*finding);
      group.mismatch = std::move(finding);
      return;
    }
    if (sequence >= issued_by_all || first->bookkeeping) continue;
    group.history.record(*first);
    group.crossing.note(*group.identity, calls);
  }
  if (group.on_gpu && group.checks) group.mismatch = compare_transfers(group);
}

std::span<const Scene::Pending> Scene::pending_of(const History& history) const {
  const auto found = pending_.find(&history);
  return found == pending_.end() ? std::span<const Pending>() : found->second;
}

bool Scene::covers(const record::Wait& wait, const Pending& call) {
  const Event& event = *call.event;
  if (wait.kind != record::Wait::Kind::stream) {
    return std::ranges::find(wait.batches, event.batch) != wait.batches.end();
  }
  return event.index < wait.after && event.member == wait.member &&
         (!call.meeting->group->on_gpu || event.stream == wait.stream);
}

Stall Scene::stall_of(const Meeting& meeting) {
  const Group& group = *meeting.group;
  Stall stall{group.identity, &group.history, &group.crossing};
  for (const Side& side : meeting.sides) {
    if (side.event == nullptr && !side.is_absent) continue;
    Stall::Party& party = stall.parties.emplace_back();
    party.rank = group.identity->world_rank(side.rank);
    party.process = side.seat->history->process;
    if (side.event != nullptr) {
      party.call = &side.event->call;
    } else if (side.seat->has_left()) {
      const bool has_ended = side.seat->history->ending.kind == record::Ending::Kind::exited;
      party.gone = last_seen(*side.seat->history, has_ended ? "ended" : "left the group");
    }
  }
  return stall;
}

Finding::Call Scene::last_seen(const History& history, const char* state) {
  for (auto event = history.events.rbegin(); event != history.events.rend(); ++event) {
    if (event->kind != Event::Kind::call) continue;
    const Call& call = event->call;
    if (event->member == 0 && call.bookkeeping && or_empty(call.user_name) == "open") break;
    return rw::last_seen(history.rank, state, call.name(), call.site);
  }
  return rw::last_seen(history.rank, state, nullptr, {});
}

}  // namespace rw::watchdog

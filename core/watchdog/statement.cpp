#include "watchdog/statement.hpp"

#include <algorithm>

namespace rw::watchdog {
namespace {

using record::Event;
using record::History;

// Enough for the calls on which all agreed, with the bookkeeping of helpers between them.
constexpr int recent_collectives = 8;
// Later ones wait behind these. Leaving one out can cost a proof, but cannot make one.
constexpr int most_unfinished = 256;

std::vector<Event> events_that_matter(History& history) {
  std::vector<bool> matters(history.events.size());
  int unfinished = 0;
  for (std::size_t i = 0; i < matters.size() && unfinished < most_unfinished; ++i) {
    const Event& event = history.events[i];
    matters[i] = (event.state != Event::State::done && event.failure != RW_ERROR_MISMATCH) ||
                 (unfinished > 0 && event.kind == Event::Kind::stream_wait);
    if (matters[i]) ++unfinished;
  }
  std::vector<int> collectives(history.members.size());
  bool has_last_call = false;
  for (std::size_t i = matters.size(); i-- > 0;) {
    const Event& event = history.events[i];
    if (event.kind != Event::Kind::call) continue;
    if (!std::exchange(has_last_call, true)) matters[i] = true;
    if (event.state == Event::State::done && !is_transfer(event.call.kind) &&
        collectives[event.member]++ < recent_collectives) {
      matters[i] = true;
    }
  }
  std::vector<Event> kept;
  for (std::size_t i = 0; i < matters.size(); ++i) {
    if (matters[i]) kept.push_back(std::move(history.events[i]));
  }
  return kept;
}

// PyTorch lists the ranks of every group, and a list from each rank would grow with their square.
void drop_plain_ranks(GroupIdentity& group) {
  std::int32_t next = 0;
  if (std::ranges::all_of(group.world_ranks, [&](std::int32_t rank) { return rank == next++; })) {
    group.world_ranks.clear();
  }
}

}  // namespace

std::uint64_t Statement::stamp() const {
  std::uint64_t hash = hash_of(free_thread.empty(), is_mid_batch);
  for (const History& history : ranks) {
    for (const record::Member& member : history.members) {
      hash = hash_of(hash, member.group.id, member.collectives, member.closed);
      for (const record::Traffic& with : member.traffic) {
        hash = hash_of(hash, with.sends, with.recvs);
      }
    }
    for (const Event& event : history.events) hash = hash_of(hash, event.index, event.state);
    for (const record::Wait& wait : history.waits) {
      if (blocks(wait)) hash = hash_of(hash, wait.thread, wait.kind, hash_each(wait.batches));
    }
  }
  return hash;
}

void condense(History& history, std::span<const Event> wanted) {
  std::vector<Event> kept = events_that_matter(history);
  for (const Event& event : wanted) {
    if (event.member >= history.members.size()) continue;
    kept.push_back(event);
    kept.back().state = Event::State::done;  // unless the snapshot has it, and says otherwise
  }
  std::ranges::stable_sort(kept, {}, &Event::index);
  kept.erase(std::ranges::unique(kept, {}, &Event::index).begin(), kept.end());
  history.events = std::move(kept);
  if (!history.events.empty()) history.whole_from = history.events.back().index + 1;
  for (record::Member& member : history.members) {
    drop_plain_ranks(member.group);
    member.failure_text.clear();
  }
}

void make_farewell(History& history, std::uint64_t group_id) {
  condense(history);
  history.waits.clear();
  const auto last_call = std::ranges::find(history.events.rbegin(), history.events.rend(),
                                           Event::Kind::call, &Event::kind);
  const std::uint64_t last_index = last_call == history.events.rend() ? 0 : last_call->index;
  std::erase_if(history.events, [&](const Event& event) {
    return history.members[event.member].group.id != group_id && event.index != last_index;
  });
  std::vector<record::Member> kept;
  std::vector<std::uint32_t> places;
  for (std::uint32_t i = 0; i < history.members.size(); ++i) {
    record::Member& member = history.members[i];
    places.push_back(static_cast<std::uint32_t>(kept.size()));
    const bool is_leaving = member.group.id == group_id;
    if (is_leaving) member.closed = true;
    if (is_leaving || (!history.events.empty() && history.events.back().member == i)) {
      kept.push_back(std::move(member));
    }
  }
  history.members = std::move(kept);
  for (Event& event : history.events) event.member = places[event.member];
}

}  // namespace rw::watchdog

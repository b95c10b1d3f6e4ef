#include "record/soundness.hpp"

#include <algorithm>

#include "record/format.hpp"

namespace rw::record {
namespace {

// Files hold these by their values, as they do the public enumerations. A new value of any needs a
// new version of the format, or earlier readers would call the file corrupt.
template <auto... Values>
constexpr bool count_from_zero() {
  int next = 0;
  return ((static_cast<int>(Values) == next++) && ...);
}

static_assert(count_from_zero<Event::Kind::call, Event::Kind::open, Event::Kind::close,
                              Event::Kind::stream_wait>());
static_assert(count_from_zero<Wait::Kind::work, Wait::Kind::stream, Wait::Kind::start>());
static_assert(count_from_zero<Wait::State::blocked, Wait::State::expired, Wait::State::failed>());
static_assert(count_from_zero<Ending::Kind::running, Ending::Kind::left, Ending::Kind::exited,
                              Ending::Kind::signalled, Ending::Kind::vanished>());

bool is_below(std::int64_t value, std::int64_t end) { return value >= 0 && value < end; }

bool is_status(rw_status status) { return is_below(status, RW_ERROR_BACKEND + 1); }

template <class T>
bool has_repeats(std::vector<T> values) {
  std::sort(values.begin(), values.end());
  return std::adjacent_find(values.begin(), values.end()) != values.end();
}

bool is_sound(const Call& call, int ranks) {
  const auto fits = [&](std::span<const std::uint64_t> counts) {
    return counts.empty() || std::ssize(counts) == ranks;
  };
  return op_name(call.kind) != nullptr && !is_helper(call.kind) && is_below(call.peer, ranks) &&
         reduce_op_name(call.reduce) != nullptr && call.tag <= RW_MAX_TAG &&
         is_below(call.type.dtype, RW_OPAQUE + 1) && call.shape().size() <= RW_MAX_DIMS &&
         fits(call.input_counts()) && fits(call.output_counts());
}

}  // namespace

bool has_sound_identity(const History& history) {
  return history.job_size <= limits::ranks && is_below(history.rank, history.job_size);
}

bool is_sound(const Member& member, const History& history) {
  const GroupIdentity& group = member.group;
  const std::vector<std::int32_t>& ranks = group.world_ranks;
  if (!is_below(member.rank, group.size) || group.size > history.job_size) return false;
  if (!ranks.empty() && std::ssize(ranks) != group.size) return false;
  std::int32_t last_peer = -1;
  for (const Traffic& traffic : member.traffic) {
    if (traffic.peer <= last_peer || traffic.peer >= group.size) return false;
    last_peer = traffic.peer;
  }
  const auto is_in_job = [&](std::int32_t rank) { return is_below(rank, history.job_size); };
  return std::all_of(ranks.begin(), ranks.end(), is_in_job) && !has_repeats(ranks) &&
         group.world_rank(member.rank) == history.rank && is_status(member.failure) &&
         (member.lost_rank == -1 || is_in_job(member.lost_rank));
}

bool is_sound(const Event& event, const History& history) {
  if (event.kind > Event::Kind::stream_wait || event.state > Event::State::failed ||
      !is_status(event.failure) || event.member >= history.members.size()) {
    return false;
  }
  if (event.kind != Event::Kind::call) return event.call.lists == nullptr;
  return is_sound(event.call, history.members[event.member].group.size);
}

bool is_sound(const Wait& wait, const History& history) {
  return wait.kind <= Wait::Kind::start && wait.state <= Wait::State::failed &&
         wait.member < history.members.size();
}

bool is_sound(const Ending& ending) { return ending.kind <= Ending::Kind::vanished; }

const char* unsound_part(const History& history) {
  const auto all_sound = [&](const auto& parts) {
    return std::all_of(parts.begin(), parts.end(),
                       [&](const auto& part) { return is_sound(part, history); });
  };
  const auto out_of_order = [](const Event& a, const Event& b) { return a.index >= b.index; };
  const std::vector<Event>& events = history.events;
  std::vector<std::uint64_t> ids;
  ids.reserve(history.members.size());
  for (const Member& member : history.members) ids.push_back(member.group.id);

  if (!has_sound_identity(history)) return "the rank or the job's size";
  if (!all_sound(history.members) || has_repeats(std::move(ids))) return "a group";
  if (!all_sound(events)) return "an event";
  if (std::adjacent_find(events.begin(), events.end(), out_of_order) != events.end()) {
    return "the order of the events";
  }
  if (!all_sound(history.waits)) return "a wait";
  return is_sound(history.ending) ? nullptr : "the ending";
}

}  // namespace rw::record

#include "watchdog/overdue.hpp"

#include <algorithm>

#include "watchdog/statement.hpp"

namespace rw::watchdog {
namespace {

constexpr std::size_t most_timed_calls = 256;
constexpr int many_times = 8;

}  // namespace

void Overdue::look(std::span<const record::Source* const> sources, const Patience& patience,
                   Clock::time_point now) {
  Timers earlier = std::exchange(timers_, {});
  for (const record::Source* source : sources) look_at(*source, patience, now, earlier);
  for (auto& [key, timer] : timers_) {
    const auto limit = patience.find(timer.group);
    if (limit != patience.end()) timer.patience = limit->second;
    timer.is_overdue = limit != patience.end() && now - timer.since >= timer.patience;
  }
}

void Overdue::look_at(const record::Source& source, const Patience& patience, Clock::time_point now,
                      Timers& earlier) {
  const auto timer_of = [&](auto... key) -> Timer& {
    const std::uint64_t hash = hash_of(reinterpret_cast<std::uintptr_t>(&source), key...);
    if (auto kept = earlier.extract(hash)) timers_.insert(std::move(kept));
    return timers_.try_emplace(hash, Timer{now}).first->second;
  };
  Clock::duration least = Clock::duration::max();
  for (const auto& [group, limit] : patience) least = std::min(least, limit);

  // A snapshot costs more than the list of what is pending, and its calls more again.
  std::vector<std::uint64_t> pending = source.pending();
  pending.resize(std::min(pending.size(), most_timed_calls));
  std::map<std::uint64_t, Timer*> unidentified;
  bool has_lasted = false;
  for (const std::uint64_t index : pending) {
    Timer& timer = timer_of(index);
    has_lasted |= timer.since < now;
    if (now - timer.since >= least && !std::exchange(timer.is_identified, true)) {
      unidentified[index] = &timer;
    }
  }
  if (!has_lasted) return;
  const record::History history =
      source.snapshot(unidentified.empty() ? ~std::uint64_t{0} : unidentified.begin()->first);

  for (const record::Event& event : history.events) {
    const record::Member& member = history.members[event.member];
    const auto timer = unidentified.find(event.index);
    if (timer == unidentified.end() || event.kind != record::Event::Kind::call) continue;
    timer->second->group = is_on_gpu(member) ? member.group.id : 0;
    timer->second->batches = {event.batch};
  }
  for (const record::Wait& wait : history.waits) {
    if (wait.state == record::Wait::State::failed || wait.member >= history.members.size())
      continue;
    // A thread that polls between other calls is not held up.
    const bool is_one_wait = wait.timeout_ns < 0 && wait.kind != record::Wait::Kind::stream;
    Timer& timer = timer_of(wait.thread, is_one_wait ? 0 : wait.after, hash_each(wait.batches));
    timer.group = history.members[wait.member].group.id;
    timer.batches = wait.batches;
    if (wait.kind == record::Wait::Kind::stream) timer.batches = {0};
  }
}

std::optional<std::uint64_t> Overdue::due(Clock::time_point now) const {
  for (const auto& [key, timer] : timers_) {
    if (timer.is_overdue && now >= std::max(timer.next_survey, quiet_until_)) return timer.group;
  }
  return std::nullopt;
}

void Overdue::postpone(Clock::time_point now) {
  for (auto& [key, timer] : timers_) {
    if (!timer.is_overdue) continue;
    timer.next_survey = now + std::min(now - timer.since, many_times * timer.patience);
    quiet_until_ = now + timer.patience / 2;
  }
}

std::vector<std::uint64_t> Overdue::batches() const {
  std::vector<std::uint64_t> all;
  for (const auto& [key, timer] : timers_) {
    if (timer.is_overdue) all.insert(all.end(), timer.batches.begin(), timer.batches.end());
  }
  return all;
}

bool Overdue::has(std::uint64_t group) const {
  return std::ranges::any_of(timers_, [&](const auto& entry) {
    return entry.second.is_overdue && entry.second.group == group;
  });
}

bool Overdue::is_long_overdue(Clock::time_point now) const {
  using namespace std::chrono_literals;
  return std::ranges::any_of(timers_, [&](const auto& entry) {
    const Timer& timer = entry.second;
    return timer.is_overdue &&
           now - timer.since >= std::max<Clock::duration>(many_times * timer.patience, 30s);
  });
}

}  // namespace rw::watchdog

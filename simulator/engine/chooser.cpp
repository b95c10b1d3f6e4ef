#include "engine/chooser.hpp"

#include <algorithm>

#include "analysis/findings.hpp"
#include "engine/buffering.hpp"

namespace rw::sim {
namespace {

using Kind = Choice::Kind;
using Rest = Schedule::Rest;

// Without the line, so that a schedule outlasts an added print.
std::uint32_t fingerprint_of(const Call& call) {
  const std::string_view path = or_empty(call.site.file);
  const std::uint64_t file = hash_text(path.substr(path.rfind('/') + 1));
  return hash_of(file, call.kind, call.count, call.type.dtype) % Trail::programs;
}

std::string peer_of(const Op& op) {
  if (!is_transfer(op.call.kind)) return {};
  return fmt::format(" {} rank {}", op.call.kind == RW_OP_SEND ? "to" : "from",
                     op.group->identity.world_rank(op.call.peer));
}

std::string name_in_words(const Op& op) {
  if (is_transfer(op.call.kind)) return fmt::format("this {}{}", op.call.name(), peer_of(op));
  return fmt::format("this {} #{}", op.call.name(), op.call.number);
}

std::string pick_in_words(const Op& op) {
  return "wait_any sees " + name_in_words(op) + " end first";
}

}  // namespace

bool Chooser::admits(const Op& op) {
  if (job_ != 0 || op.world_rank != 0 || (op.call.bookkeeping && !program_)) return true;
  if (!program_) program_ = fingerprint_of(op.call);
  return !schedule_.program || schedule_.program == program_;
}

Choice Chooser::choice_about(const Op& op, Kind kind, Time time, std::uint64_t detail) const {
  const std::uint64_t about = job_ << 16 | op.call.kind << 8 | static_cast<std::uint64_t>(kind);
  const std::uint64_t id = scramble(op.identity() + scramble(about + scramble(detail)));
  return {.id = id % Choice::ids, .time = time, .kind = kind};
}

// True if the answer is a pinned one, which the report then tells of.
template <class ByPriority>
bool Chooser::answer(Choice& choice, std::uint32_t seeded, ByPriority by_priority) {
  const auto pin = std::ranges::lower_bound(schedule_.pins, choice.id, {}, &Pin::choice);
  const bool is_pinned =
      pin != schedule_.pins.end() && pin->choice == choice.id && pin->answer < choice.answers;
  if (is_pinned) {
    choice.answer = pin->answer;
  } else if (schedule_.rest == Rest::seeded) {
    choice.answer = seeded;
  } else if (schedule_.rest == Rest::random) {
    choice.answer = roll(choice);
  } else if (schedule_.rest == Rest::pct) {
    choice.answer = static_cast<std::uint32_t>(by_priority());
  }
  if (met_.empty()) met_.reserve(64);
  met_.push_back(choice);
  return is_pinned;
}

void Chooser::tell(const Choice& choice, const Op& op, std::string words) {
  told_[choice.id] = {choice.time,
                      row(op.world_rank, op.call.name(), op.call.site, std::move(words))};
}

// Each schedule leans its own way on each kind of choice. With fair coins alone, a bug that needs
// ten tests in a row to say no would take a thousand schedules.
std::uint32_t Chooser::roll(const Choice& choice) const {
  const std::uint64_t draw = scramble(schedule_.dice + choice.id);
  if (choice.kind == Kind::wait_any || choice.kind == Kind::tear) {
    return static_cast<std::uint32_t>(draw % choice.answers);
  }
  constexpr std::array<std::uint64_t, 4> sixteenths{2, 8, 8, 15};
  const std::uint64_t lean = schedule_.dice >> (2 * static_cast<int>(choice.kind));
  return draw % 16 < sixteenths[lean % sixteenths.size()] ? 1 : 0;
}

// Ranks have random priorities, and at up to three random times one of them drops below all.
std::uint64_t Chooser::speed_of(int rank, Time time) const {
  constexpr std::uint64_t most_drops = 3;
  const std::uint64_t horizon = schedule_.horizon + 1;
  std::uint64_t speed = horizon + 1 + hash_of(schedule_.dice, rank) / 2;
  for (std::uint64_t drop = schedule_.dice % (most_drops + 1); drop > 0; --drop) {
    const std::uint64_t draw = hash_of(drop, schedule_.dice, drop);
    const Time when = scramble(draw) % horizon;
    if (static_cast<int>(draw % static_cast<std::uint64_t>(ranks_)) == rank && when <= time) {
      speed = std::min(speed, horizon - when);
    }
  }
  return speed;
}

// Of the slowest. In a large group a sample stands for all.
std::uint64_t Chooser::speed_of_peers(const Op& op, Time time) const {
  const GroupIdentity& group = op.group->identity;
  if (is_transfer(op.call.kind)) return speed_of(group.world_rank(op.call.peer), time);
  constexpr int most_peers = 16;
  std::uint64_t slowest = ~std::uint64_t{0};
  for (int step = 1; step < std::min(group.size, most_peers + 1); ++step) {
    const int peer = group.world_rank((op.member.rank + step) % group.size);
    slowest = std::min(slowest, speed_of(peer, time));
  }
  return slowest;
}

bool Chooser::refuses_test(const Thread& thread, bool seeded) {
  const Op& op = *thread.awaited.front();
  Choice choice = choice_about(op, Kind::test, thread.clock, op.tests);
  choice.repeat = static_cast<std::uint32_t>(op.tests - 1);
  const bool is_pinned = answer(choice, seeded ? 1 : 0, [&] {
    // A fast rank that polls has to yield in the end.
    const std::uint64_t patience = std::uint64_t{1} << (scramble(schedule_.dice) % 5);
    return choice.repeat < patience &&
           speed_of_peers(op, choice.time) < speed_of(op.world_rank, choice.time);
  });
  if (is_pinned) {
    tell(choice, op, fmt::format("test {} of {} says not yet", op.tests, name_in_words(op)));
  }
  return choice.answer == 1;
}

std::size_t Chooser::pick_work(const Thread& thread, std::span<const Thread::Choice> works,
                               std::size_t seeded) {
  const auto is_known = [](const Thread::Choice& work) { return work.begin == work.end; };
  std::uint64_t all = 0;
  for (const Thread::Choice& work : works) {
    all = scramble(all + (is_known(work) ? 1 : thread.awaited[work.begin]->identity()));
  }
  // The same question comes again if its answer was a work that had ended already.
  if (std::ranges::any_of(works, is_known)) all += repeats_[all]++;
  Choice choice = choice_about(*thread.awaited.front(), Kind::wait_any, thread.clock, all);
  choice.answers = static_cast<std::uint32_t>(works.size());
  const bool is_pinned = answer(choice, static_cast<std::uint32_t>(seeded), [&] {
    const auto speed = [&](const Thread::Choice& work) {
      if (is_known(work)) return std::pair(~std::uint64_t{0}, std::uint64_t{0});
      const Op& op = *thread.awaited[work.begin];
      return std::pair(speed_of_peers(op, choice.time), hash_of(schedule_.dice, op.identity()));
    };
    return std::ranges::max_element(works, {}, speed) - works.begin();
  });
  told_pick_.erase(&thread);
  if (is_pinned) {
    told_pick_[&thread] = choice.id;
    tell(choice, *thread.awaited.front(), {});
    settle_for(thread, works[choice.answer]);
  }
  return choice.answer;
}

void Chooser::settle_for(const Thread& thread, const Thread::Choice& work) {
  const auto pick = told_pick_.find(&thread);
  if (pick == told_pick_.end()) return;
  const bool is_known = work.begin == work.end;
  const Op& op = *thread.awaited[is_known ? 0 : work.begin];
  if (op.delivered) return;  // and its group may be gone
  told_.at(pick->second).row = row(
      op.world_rank, op.call.name(), op.call.site,
      is_known ? "wait_any sees another work end before " + name_in_words(op) : pick_in_words(op));
}

bool Chooser::buffers(const Op& op) {
  weighed_.insert(op.identity());
  const bool is_send = op.call.kind == RW_OP_SEND;
  const bool usually = is_buffered_as_a_rule(op);
  Choice choice = choice_about(op, is_send ? Kind::send : Kind::root, op.time);
  if (schedule_.rest == Rest::roomy) return true;
  const bool is_pinned = answer(choice, 0, [&] {
    // Priorities alone never make every send of a ring wait, so some schedules have no buffers.
    if (scramble(~schedule_.dice) % 4 == 0) return usually;
    return usually != (speed_of_peers(op, op.time) < speed_of(op.world_rank, op.time));
  });
  const bool is_buffered = usually != (choice.answer == 1);
  if (is_pinned) {
    const char* what = !is_send      ? "ends on its root before all others have joined it"
                       : is_buffered ? "is buffered, and ends before its recv starts"
                                     : "is not buffered, and waits for its recv";
    tell(choice, op, fmt::format("{} {}", name_in_words(op), what));
  }
  return is_buffered;
}

bool Chooser::holds_back(const Op& op, const Op& earlier) {
  Choice choice = choice_about(op, Kind::device, op.issue_time);
  const auto is_serial = [&] { return hash_of(op.world_rank, schedule_.dice, job_) % 2; };
  if (answer(choice, 0, is_serial)) {
    tell(choice, op,
         fmt::format("the device starts {} only after the {} of group \"{}\"", name_in_words(op),
                     earlier.call.name(), earlier.group->identity.name));
  }
  return choice.answer == 1;
}

std::uint32_t Chooser::pick_tear(const Op& op, std::uint32_t ways) {
  Choice choice = choice_about(op, Kind::tear, op.issue_time);
  choice.answers = ways;
  if (answer(choice, 0, [&] { return roll(choice); })) {
    tell(choice, op,
         fmt::format("the fault lets {} end on other ranks than the seed picks", op.call.name()));
  }
  return choice.answer;
}

Trail Chooser::trail(Time end_time) const {
  Trail trail{met_, program_.value_or(0), end_time, has_timed_wait_};
  std::ranges::sort(trail.choices, {},
                    [](const Choice& one) { return std::pair(one.time, one.id); });
  return trail;
}

std::vector<Finding::Call> Chooser::words() const {
  std::vector<const Told*> all;
  for (const auto& [id, told] : told_) all.push_back(&told);
  std::ranges::stable_sort(all, {},
                           [](const Told* one) { return std::tie(one->time, one->row.ranks); });
  std::vector<Finding::Call> rows;
  rows.reserve(all.size());
  for (const Told* told : all) rows.push_back(told->row);
  fold(rows);
  return rows;
}

}  // namespace rw::sim

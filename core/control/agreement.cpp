#include "control/agreement.hpp"

#include <algorithm>
#include <functional>
#include <numeric>

namespace rw::control {
namespace {

using namespace std::chrono_literals;
using Kind = Ballot::Kind;

// Messages can be lost, so each member says its part again this often.
constexpr Clock::duration repeat_interval = 250ms;

// Past the deadline: how long a leader may go unheard, and how long a new one waits for votes.
constexpr Clock::duration grace = 2s;

}  // namespace

Agreement::Agreement(std::uint64_t group, int size, int rank)
    : group_(group), size_(size), rank_(rank), voters_(static_cast<std::size_t>(size)) {
  std::iota(voters_.begin(), voters_.end(), 0);
}

void Agreement::vote(bool opened, Clock::time_point deadline, Clock::time_point now) {
  is_voting_ = !is_left_out_ && !voters_.empty();
  opened_ = opened;
  deadline_ = deadline;
  move_to(0, now);
}

void Agreement::hear(const Ballot& heard, Members& members, Clock::time_point now) {
  if (is_left_out_ || heard.from == rank_ || (heard.to >= 0 && heard.to != rank_)) return;
  if (heard.kind == Kind::decision) return hear_decision(heard);
  if (heard.round < round()) {
    const Decision& decided = decisions_[heard.round];
    members.send({group_, Kind::decision, heard.round, heard.number, rank_, heard.from,
                  decided.works, decided.survivors});
    return;
  }
  if (heard.round > round() + 1) return;
  if (heard.kind == Kind::vote) votes_[{heard.round, heard.from}] = {heard.number, heard.works};
  if (!is_voting_ || heard.round != round()) return;
  if (heard.number > number_) move_to(heard.number, now);
  if (heard.number == number_ && heard.from == leader()) leader_seen_at_ = now;
}

void Agreement::hear_decision(const Ballot& decision) {
  const std::vector<std::int32_t>& survivors = decision.survivors;
  if (!survivors.empty() && std::ranges::find(survivors, rank_) == survivors.end()) {
    is_left_out_ = true;
    is_voting_ = false;
  } else if (is_voting_ && decision.round == round() && decision.number >= number_ &&
             is_plausible(survivors)) {
    adopt({survivors, decision.works && survivors == voters_ && opened_});
  }
}

void Agreement::advance(Members& members, Clock::time_point now) {
  if (!is_voting_) return;
  while (leader() != rank_ &&
         (members.is_out(leader()) || members.is_silent_too_long(leader()) || is_overdue(now))) {
    move_to(number_ + 1, now);
  }
  const bool leads = leader() == rank_;
  if (std::optional<Decision> decision = leads ? tally(members, now) : std::nullopt) {
    Ballot told = ballot(Kind::decision, -1);
    told.works = decision->works;
    told.survivors = decision->survivors;
    members.send(told);
    adopt(std::move(*decision));
  } else if (now >= next_repeat_) {
    next_repeat_ = now + repeat_interval;
    members.send(leads ? ballot(Kind::call, -1) : ballot(Kind::vote, leader()));
  }
}

bool Agreement::is_overdue(Clock::time_point now) const {
  return now >= deadline_ && now - leader_seen_at_ >= grace;
}

bool Agreement::is_plausible(const std::vector<std::int32_t>& survivors) const {
  return std::ranges::adjacent_find(survivors, std::greater_equal{}) == survivors.end() &&
         std::ranges::includes(voters_, survivors);
}

Ballot Agreement::ballot(Kind kind, int to) const {
  return {group_, kind, round(), number_, rank_, to, opened_};
}

void Agreement::move_to(std::uint32_t number, Clock::time_point now) {
  number_ = number;
  leader_seen_at_ = next_repeat_ = now;
}

std::optional<Decision> Agreement::tally(const Members& members, Clock::time_point now) const {
  Decision decision{{}, opened_};
  for (const int voter : voters_) {
    if (voter != rank_ && members.is_out(voter)) continue;
    const auto vote = votes_.find({round(), voter});
    if (voter == rank_ || (vote != votes_.end() && vote->second.number == number_)) {
      decision.survivors.push_back(voter);
      decision.works = decision.works && (voter == rank_ || vote->second.opened);
    } else if (!is_overdue(now) && !members.is_silent_too_long(voter)) {
      return std::nullopt;
    }
  }
  if (!may_go_on(decision.survivors, members)) return Decision{};
  decision.works = decision.works && decision.survivors.size() == voters_.size();
  return decision;
}

// The absent may be going on beyond a partition, and only one side may. Those whom an earlier round
// left out count too, as that round's decision may never have reached the other side.
bool Agreement::may_go_on(const std::vector<std::int32_t>& present, const Members& members) const {
  std::vector<int> absent;
  for (int rank = 0; rank < size_; ++rank) {
    if (!std::ranges::binary_search(present, rank) && !members.is_out(rank)) absent.push_back(rank);
  }
  return absent.size() < present.size() ||
         (absent.size() == present.size() && present[0] < absent[0]);
}

void Agreement::adopt(Decision decision) {
  voters_ = decision.survivors;
  decisions_.push_back(std::move(decision));
  votes_.erase(votes_.begin(), votes_.lower_bound({round(), -1}));
  is_voting_ = false;
}

}  // namespace rw::control

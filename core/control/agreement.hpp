// How the members of a group agree on who goes on, while more of them may die. It does no I/O.
//
// A round ends in one decision. Members take turns to lead, by ballot number, and pass over a
// leader that is gone or overdue. Each sends its vote to the leader of its ballot and from then on
// ignores earlier ballots. The leader decides once every member has voted or is given up on. A
// member that holds a decision answers with it instead of voting, and so a new leader adopts what
// an old one had told anyone who is left.
//
// After each decision the members try to open their group, and the next round says whether all did.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "control/protocol.hpp"

namespace rw::control {

struct Decision {
  std::vector<std::int32_t> survivors;  // ascending; none if too few answered to go on
  bool works = false;  // they are those of the round before, and each opened that round's group
};

class Agreement {
 public:
  /// The members, by their ranks in the group.
  class Members {
   public:
    /// Known to take no part.
    [[nodiscard]] virtual bool is_out(int rank) const = 0;
    [[nodiscard]] virtual bool is_silent_too_long(int rank) const = 0;
    virtual void send(const Ballot& ballot) = 0;

   protected:
    ~Members() = default;
  };

  Agreement(std::uint64_t group, int size, int rank);

  /// Enters the next round. Members that have not voted by `deadline` are left out.
  void vote(bool opened, Clock::time_point deadline, Clock::time_point now);

  void hear(const Ballot& heard, Members& members, Clock::time_point now);

  /// Call it after any news, and on each tick.
  void advance(Members& members, Clock::time_point now);

  [[nodiscard]] bool is_voting() const { return is_voting_; }
  [[nodiscard]] bool is_left_out() const { return is_left_out_; }
  [[nodiscard]] const std::vector<Decision>& decisions() const { return decisions_; }

 private:
  struct Vote {
    std::uint32_t number;
    bool opened;
  };

  [[nodiscard]] std::uint32_t round() const {
    return static_cast<std::uint32_t>(decisions_.size());
  }
  [[nodiscard]] int leader() const { return voters_[number_ % voters_.size()]; }
  [[nodiscard]] bool is_overdue(Clock::time_point now) const;
  [[nodiscard]] bool is_plausible(const std::vector<std::int32_t>& survivors) const;
  [[nodiscard]] Ballot ballot(Ballot::Kind kind, int to) const;
  void hear_decision(const Ballot& decision);
  void move_to(std::uint32_t number, Clock::time_point now);
  [[nodiscard]] std::optional<Decision> tally(const Members& members, Clock::time_point now) const;
  [[nodiscard]] bool may_go_on(const std::vector<std::int32_t>& present,
                               const Members& members) const;
  void adopt(Decision decision);

  std::uint64_t group_;
  int size_;
  int rank_;
  std::vector<std::int32_t> voters_;  // of this round
  std::vector<Decision> decisions_;
  std::map<std::pair<std::uint32_t, int>, Vote> votes_;  // by round and voter
  bool is_voting_ = false;
  bool is_left_out_ = false;
  bool opened_ = false;
  std::uint32_t number_ = 0;
  Clock::time_point deadline_;
  Clock::time_point leader_seen_at_;  // or when it began to lead
  Clock::time_point next_repeat_;
};

}  // namespace rw::control

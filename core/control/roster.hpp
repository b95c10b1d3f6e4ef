// The groups that this process is in, and why each has failed. It does no I/O.
#pragma once

#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <variant>
#include <vector>

#include "control/overlay.hpp"

namespace rw::control {

/// The first cause of a group's failure that the links know of.
struct Verdict {
  enum class Kind : std::uint8_t { death, finding, hearsay };

  Kind kind;
  Failure failure;
  int closed_rank = -1;  // in the group: the member whose closing led to it
  Clock::time_point due{};
};

class Roster {
 public:
  struct Sentence {
    std::shared_ptr<Member> member;
    Failure failure;
  };

  explicit Roster(Overlay& overlay) : overlay_(overlay) {}

  void enrol(const std::shared_ptr<Member>& member);

  /// Until then, a member that stays silent for the job's timeout fails it, as no wait's would.
  void opened(const Member& member);

  /// Tells the others that it has closed.
  void withdraw(const Member& member, bool exited, bool has_shrunk);

  [[nodiscard]] bool has(const Member& member) const;
  [[nodiscard]] const GroupIdentity* group(std::uint64_t id) const;
  [[nodiscard]] bool empty() const { return groups_.empty(); }
  [[nodiscard]] std::vector<std::shared_ptr<Member>> members() const;

  void hear(std::variant<Closed, Failed> notice);

  /// Takes in the deaths that the overlay has heard of, and gives the ranks that are newly lost.
  std::vector<int> count_deaths();

  /// A death that may have led to failures here, even if it is not in this job.
  void note_loss(int world_rank);

  /// Members that are to be failed now. Each is given once.
  std::vector<Sentence> take_sentences();

  /// Null if nothing is known against its group.
  const Verdict* verdict_on(const Member& member);

  /// The first member of its group that has closed, or -1.
  [[nodiscard]] int first_closed(const Member& member) const;
  [[nodiscard]] bool has_closed_for_good(std::uint64_t group, int rank) const;

  /// `failure`, with the recent deaths that it does not name, and the ranks that are silent.
  [[nodiscard]] Failure annotated(const Member& member, Failure failure) const;

  /// Tells all members, unless they know of a cause that is as good.
  void announce(std::uint64_t group, const Failure& failure, int closed_rank);

 private:
  struct Local {
    std::shared_ptr<Member> member;
    bool is_opening = true;
    bool is_sentenced = false;
    std::optional<Verdict> verdict{};  // on it alone
  };

  struct Group {
    GroupIdentity identity;
    Clock::time_point since;
    std::vector<Local> locals;
    std::map<int, Closed> closed;
    std::optional<int> first_closed;
    std::optional<int> earliest_closed;  // the one that issued the fewest collectives
    std::optional<Verdict> verdict;
    int dead_process = -1;
  };

  struct Loss {
    int rank;
    Clock::time_point at;
  };

  void apply(Group& group, const Closed& closed);
  void apply(Group& group, const Failed& failed);
  void apply_death(Group& group, int process);
  const Verdict* verdict_on(Group& group, Local& local);
  [[nodiscard]] std::optional<Verdict> desertion_of(const Group& group, const Local& local) const;
  [[nodiscard]] bool has_lost_patience(const Group& group) const;
  Local* find(const Member& member);
  [[nodiscard]] std::vector<std::int32_t> recent_losses(const Group& group) const;

  Overlay& overlay_;
  std::map<std::uint64_t, Group> groups_;
  std::deque<std::variant<Closed, Failed>> notices_;  // the latest, for a group that opens late
  std::size_t deaths_counted_ = 0;
  std::vector<Loss> losses_;
};

}  // namespace rw::control

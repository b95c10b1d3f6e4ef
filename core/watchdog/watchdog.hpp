// One process's watchdog, over all its jobs. It runs on the control thread and reads the recorders,
// so calls do nothing for it. docs/watchdog.md describes what it finds.
#pragma once

#include <condition_variable>
#include <list>
#include <mutex>
#include <set>

#include "watchdog/audit.hpp"
#include "watchdog/overdue.hpp"
#include "watchdog/survey.hpp"

namespace rw::watchdog {

/// The process around a watchdog.
class Surroundings {
 public:
  /// Null if the member has none.
  [[nodiscard]] virtual std::shared_ptr<record::Source> recorder_of(
      const control::Member& member) const = 0;

  /// As in `Statement`; empty if there is none. `blocked` has the kernel's numbers of threads.
  [[nodiscard]] virtual std::string find_free_thread(
      const std::vector<std::uint32_t>& blocked) const = 0;

  /// Whether a thread has recorded only some of the calls of a batch for a GPU.
  [[nodiscard]] virtual bool is_mid_batch() const = 0;

  virtual void print(const std::string& lines) = 0;
  [[nodiscard]] virtual control::Clock::time_point now() const = 0;

 protected:
  ~Surroundings() = default;
};

struct Terms {
  GroupIdentity world;
  control::Clock::duration patience{};  // until a call is overdue
  bool audits = false;                  // whether calls are compared in the background
};

/// Safe from any thread. It outlives the listeners that it makes.
class Watchdog {
 public:
  using Clock = control::Clock;

  explicit Watchdog(Surroundings& surroundings) : surroundings_(surroundings) {}

  std::shared_ptr<control::Listener> watch(Terms terms);

  /// `failure`, an error of the group, with the finding or the standing behind it. If the
  /// group has failed because a member left, this waits a moment for the ranks to find out where.
  Failure explained(std::uint64_t group, const Failure& failure);

  /// For the next few ticks, the group's calls are overdue after `patience` at the latest.
  void hasten(std::uint64_t group, Clock::duration patience);

 private:
  class Listening;
  using Members = std::vector<std::shared_ptr<control::Member>>;
  using Place = std::pair<std::uint64_t, int>;  // a group, and a rank in it

  struct Post {
    std::shared_ptr<record::Source> recorder;
    std::optional<Audit> audit{};
    std::string standing{};  // the latest, while a call of the group is overdue and just after
    Clock::time_point overdue_at{};
    Clock::duration hasty_patience{};
    Clock::time_point hasty_until{};
    std::map<int, record::History> farewells{};  // of the group's other members
  };

  struct Job {
    Terms terms;
    std::map<Place, Post> posts{};
    Surveyor surveyor{};
    std::vector<std::pair<std::uint64_t, Failure>> groups_to_end{};
  };

  /// What became of a group that failed or was found at fault.
  struct Case {
    std::uint64_t group;
    Clock::time_point open_until;
    std::optional<Failure> finding{};
  };

  // The rest are called with the lock held.

  void take_posts(Job& job, const Members& members);
  void tick(Job& job, control::Peers& peers);
  void look_for_overdue(Clock::time_point now);
  void audit(Job& job, control::Peers& peers);
  void survey(Job& job, control::Peers& peers);
  void warn(Outcome& outcome);

  void hear(Job& job, control::Peers& peers, int from, const Ask& ask);
  void hear(Job& job, control::Peers& peers, int from, const Answer& answer);
  void hear(Job& job, control::Peers& peers, int from, const Outcome& outcome);
  void hear(Job& job, control::Peers& peers, int from, const Farewell& farewell);
  template <class AuditMessage>
  void hear(Job& job, control::Peers& peers, int from, const AuditMessage& message);
  void accept(const Verdict& verdict, std::uint64_t failed_group);

  void finish_business(Job& job, control::Peers& peers, const control::Member& closing,
                       std::unique_lock<std::mutex>& lock);
  void say_farewell(Job& job, control::Peers& peers, const control::Member& member);
  void explain(Job& job, std::uint64_t group, bool is_deserted, Failure& cause);

  [[nodiscard]] Statement make_statement(const Question& question) const;
  [[nodiscard]] std::vector<record::Source*> recorders() const;
  [[nodiscard]] Failure with_standing(std::uint64_t group, const Failure& failure) const;
  Case* find_case(std::uint64_t group);
  Case& open_case(std::uint64_t group);

  Surroundings& surroundings_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::list<Job> jobs_;
  Overdue overdue_;
  Clock::time_point looked_at_;
  Clock::time_point quiet_until_;  // surveys that end sooner may show only the wake of a failure
  std::set<std::uint64_t> warned_of_;
  std::deque<Case> cases_;
};

}  // namespace rw::watchdog

#pragma once

#include <map>
#include <optional>
#include <set>

#include "engine/state.hpp"
#include "faults/spec.hpp"

namespace rw::sim {

class Engine;

/// The part of the engine that breaks things: it injects faults, tells ranks of the groups that
/// fail by those or by an abort, and shrinks groups. A run with none of these has no such part.
///
/// A fault strikes at a rank's own count of operations, and all that follows from it happens when
/// no rank can move. So timing decides nothing here either.
class Faults {
 public:
  /// Throws a `Failure` for a malformed fault.
  Faults(Engine& engine, const std::vector<std::string>& specs);

  // injection.cpp
  /// The highest count of operations at which a fault strikes.
  [[nodiscard]] std::uint64_t last_operation() const;
  /// False if the engine should issue the batch as usual.
  bool intercept(Thread& thread, std::span<Submission> batch);
  /// Whether a meeting whose operations have all started can never be held.
  [[nodiscard]] bool prevents(const Meeting& meeting) const;
  /// If a fault struck midway through it, takes out the operations that are not to end.
  void tear(Meeting& meeting);
  /// The processes that have crashed or stalled since the last call.
  std::vector<int> take_struck() { return std::exchange(newly_struck_, {}); }
  /// Lists the faults, and says what came of them.
  void describe(rankwise::sim::Report& report) const;

  // outages.cpp
  /// Does what takes no time. False if there is nothing.
  bool spread_news();
  /// The same, or else lets virtual time pass until a delay or a timeout ends, unless `next_poll`
  /// comes first.
  bool advance(std::optional<std::int64_t> next_poll);
  [[nodiscard]] std::uint64_t outages_told() const { return outages_told_; }

  // shrinking.cpp
  void begin_shrink(Thread& thread, Shrink&& request);

 private:
  struct Injection {
    Fault fault;
    std::optional<Finding::Call> struck_at{};
    const Process* process = nullptr;
    std::uint64_t ticket = 0;  // of the operation that it struck
    std::string tear{};        // who finished that
    bool is_idle = false;      // a cut that had no link to sever
  };

  /// What is known of a blocked thread, for as long as its clock stands still.
  struct Pause {
    Time clock = 0;
    std::int64_t since = 0;
    std::optional<std::int64_t> delayed_until{};
    Issue delayed{};
    std::optional<Shrink> shrink{};
  };

  /// Threads that are shrinking one group, and can reach each other.
  struct Party {
    Group* group = nullptr;
    std::vector<Thread*> threads{};
    std::vector<std::int32_t> ranks{};    // ascending
    std::vector<std::int32_t> awaited{};  // the other members that are not known to be gone
    std::int64_t deadline = 0;
  };

  using ThreadKey = std::pair<int, std::size_t>;
  using Sighting = std::tuple<std::string, std::string, std::string>;  // error, call and line

  static ThreadKey key_of(const Thread& thread) { return {thread.process->index, thread.tag}; }
  Pause& pause_of(const Thread& thread);
  [[nodiscard]] std::vector<Thread*> blocked_threads() const;
  static std::int64_t later_by(std::int64_t time, std::int64_t length);

  // injection.cpp
  std::vector<Injection*> strike(const Thread& thread, std::span<const Submission> batch);
  void end_delay(Thread& thread);
  [[nodiscard]] bool severs(const Injection& cut, const Meeting& meeting) const;
  [[nodiscard]] bool has_far_end(const Fault& cut, const Process& process) const;
  [[nodiscard]] const Process& far_end_of(const Fault& cut) const;
  [[nodiscard]] bool are_linked(const Process& a, const Process& b) const;
  [[nodiscard]] bool is_divided(const Group& group) const;
  [[nodiscard]] bool reaches(const Process& from, const Process& to) const;
  [[nodiscard]] bool has_struck() const;

  // outages.cpp
  void spread_losses(Group& group);
  void spread_departures(Group& group);
  bool tell(Thread& thread);
  void unblock_other_groups(const Process& process, const Member& failed);
  std::vector<std::pair<std::int64_t, Thread*>> timeouts(std::span<Thread* const> blocked,
                                                         std::int64_t horizon);
  void time_out(Thread& thread);
  bool fail_joins();
  void wake_with(Thread& thread, Outage outage, const char* call, rw_site site);

  // shrinking.cpp
  std::vector<Party> parties();
  [[nodiscard]] int side_of(const Process& process) const;
  [[nodiscard]] bool hears_of_survivors(const Group& group, const Process& process) const;
  void conclude(const Party& party);

  Engine& engine_;
  std::vector<Injection> injections_;
  std::vector<int> newly_struck_;
  std::map<ThreadKey, Pause> pauses_;
  std::uint64_t outages_told_ = 0;
  std::map<Sighting, std::set<int>> sightings_;  // the processes' first ranks
  std::vector<Sighting> first_sightings_;
  bool lets_pass_ = false;  // while it has the engine issue a batch that it has seen
};

}  // namespace rw::sim

// The statements of many processes, joined: which calls meet, and who has yet to make theirs.
#pragma once

#include <deque>
#include <map>
#include <tuple>
#include <unordered_map>

#include "analysis/stalls.hpp"
#include "watchdog/statement.hpp"

namespace rw::watchdog {

class Scene {
 public:
  /// A member of a group whose state is known.
  struct Seat {
    const Statement* process = nullptr;  // null if a farewell is all that there is
    const record::History* history = nullptr;
    const record::Member* member = nullptr;
    /// By direction (0 for a collective), peer and sequence.
    std::map<std::tuple<rw_op_kind, int, std::uint64_t>, const record::Event*> calls{};

    [[nodiscard]] const record::Event* collective(std::uint64_t sequence) const;
    [[nodiscard]] const record::Event* transfer(rw_op_kind kind, int peer,
                                                std::uint64_t sequence) const;
    [[nodiscard]] record::Traffic traffic_with(int peer) const;

    /// Of its own accord. One that closed a group because it had failed is no cause of anything.
    [[nodiscard]] bool has_left() const {
      return member->closed && (member->failure == RW_OK || member->failure == RW_ERROR_MISMATCH);
    }
  };

  struct Group {
    const GroupIdentity* identity = nullptr;
    bool on_gpu = false;
    bool checks = true;
    std::map<int, Seat> seats{};
    bool is_condemned = false;  // by an earlier finding
    /// It is condemned or has failed somewhere, so its calls end as soon as their ranks hear of it.
    bool is_ending = false;

    // Of the calls that are known.
    AgreedHistory history{};
    Crossing crossing{};
    std::optional<Finding> mismatch{};  // the first that the core's own checks will not report

    [[nodiscard]] const Seat* seat(int rank) const;
  };

  struct Side {
    int rank = 0;                          // in the group
    const Seat* seat = nullptr;            // null if nothing is known of it
    const record::Event* event = nullptr;  // null if it is absent, or its call is forgotten
    bool is_absent = false;                // it is known not to have issued its call
  };

  /// A collective, or a send and its recv, of which one call at least has not ended.
  struct Meeting {
    const Group* group = nullptr;
    std::vector<Side> sides;
  };

  /// An unfinished call.
  struct Pending {
    const Seat* seat;
    const record::Event* event;
    const Meeting* meeting;
  };

  /// The calls that failed with `failed_group` count as unfinished. Refers to `statements`.
  Scene(std::span<const Statement> statements, std::uint64_t failed_group);

  [[nodiscard]] std::span<const Statement> statements() const { return statements_; }
  [[nodiscard]] const std::map<std::uint64_t, Group>& groups() const { return groups_; }
  [[nodiscard]] const std::deque<Meeting>& meetings() const { return meetings_; }

  /// In the order of issue.
  [[nodiscard]] std::span<const Pending> pending_of(const record::History& history) const;

  /// Whether `wait`, which is of the same rank, waits for the call.
  [[nodiscard]] static bool covers(const record::Wait& wait, const Pending& call);

  [[nodiscard]] static Stall stall_of(const Meeting& meeting);

  /// The rank at its last call.
  [[nodiscard]] static Finding::Call last_seen(const record::History& history, const char* state);

 private:
  void seat_members(const record::History& history, const Statement* process);
  void mark_ending_groups();
  void find_meetings(const record::History& history);
  [[nodiscard]] bool is_unfinished(const Seat& seat, const record::Event& event) const;
  const Meeting* meet_all(const Group& group, std::uint64_t sequence);
  const Meeting* meet_peer(const Group& group, const Seat& seat, const record::Event& event);
  void match_by_tag(const Seat& seat, const record::Event& event, Side& other) const;
  void compare_calls(Group& group) const;

  std::span<const Statement> statements_;
  std::uint64_t failed_group_;
  std::map<std::uint64_t, Group> groups_;
  std::deque<Meeting> meetings_;
  std::unordered_map<const record::Event*, const Meeting*> meeting_of_;
  std::unordered_map<const record::History*, std::vector<Pending>> pending_;
  std::size_t sides_left_ = std::size_t{1} << 21;  // bounds the work, whatever a message claims
};

}  // namespace rw::watchdog

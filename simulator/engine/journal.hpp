#pragma once

#include "engine/state.hpp"
#include "engine/timeline.hpp"

namespace rw::sim {

using rankwise::sim::Timeline;

/// Writes down each rank's latest operations while the engine runs, in bounded memory.
class Journal {
 public:
  explicit Journal(bool keep_going) : keep_going_(keep_going) {}

  /// For an operation that has just entered its meeting.
  void keep(const OpPtr& op);

  [[nodiscard]] std::shared_ptr<const Timeline> close(const std::vector<Process>& processes);

 private:
  struct Entry {
    Timeline::Step step;
    OpPtr op;  // until its outcome is known
  };

  struct Track {
    std::list<Entry> entries;
    std::vector<std::list<Entry>::iterator> open;
    std::uint64_t forgotten = 0;
    const Process* process = nullptr;
  };

  [[nodiscard]] std::size_t room() const;
  Track& track_of(int rank);
  void add(const OpPtr& op, std::uint64_t meeting);
  std::uint64_t key_of_meeting(const Op& op);
  std::shared_ptr<const GroupIdentity> identity_of(const Op& op);
  static void settle(Track& track);
  void trim(Track& track) const;
  void copy(const Track& track, Timeline::Track& copied, Timeline& timeline) const;

  bool keep_going_;
  std::vector<Track> tracks_;
  std::unordered_map<std::uint64_t, std::weak_ptr<GroupIdentity>> groups_;
  std::unordered_map<const Meeting*, std::uint64_t> half_issued_;
  std::uint64_t transfers_ = 0;
};

}  // namespace rw::sim

#pragma once

#include <algorithm>

#include "record/absent_peers.hpp"
#include "record/files.hpp"
#include "support/job.hpp"

namespace test {

using rw::record::Ending;
using rw::record::Event;
using rw::record::History;
using rw::record::Wait;

inline std::string joined(const std::vector<std::string>& lines) {
  std::string text;
  for (const std::string& line : lines) text += line + "\n";
  return text;
}

/// The latest job in `folder`, in which nothing may be amiss.
inline std::vector<History> sound_ranks(const std::string& folder) {
  rw::record::Folder read = rw::record::read_folder(folder);
  CHECK(joined(read.problems) == "");
  REQUIRE(read.job);
  return std::move(read.job->ranks);
}

/// The same for a job whose other ranks may be imagined.
inline History first_rank_in(const std::string& folder) {
  History history = std::move(rw::record::read_folder(folder).job.value().ranks.at(0));
  if (history.damaged) FAIL_CHECK("the record is damaged");
  return history;
}

inline std::vector<Event> calls_of(const History& history) {
  std::vector<Event> calls = history.events;
  std::erase_if(calls, [](const Event& event) { return event.kind != Event::Kind::call; });
  return calls;
}

/// Ranks that are opened during its life are recorded in its folder.
class Recording {
 public:
  explicit Recording(const char* calls = "") : calls_("RANKWISE_RECORD_CALLS", calls) {}

  [[nodiscard]] std::string folder() const { return folder_.path(); }
  [[nodiscard]] History rank() const { return first_rank_in(folder()); }

  /// Reads until another thread has got as far as `condition` says.
  template <class Condition>
  History once(Condition condition) const {
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::minutes(1);
    for (;; std::this_thread::yield()) {
      if (History history = rank(); condition(history)) return history;
      if (std::chrono::steady_clock::now() > deadline) throw std::runtime_error("it never came");
    }
  }

 private:
  TempDir folder_;
  Variable dir_{"RANKWISE_RECORD_DIR", folder_.path().c_str()};
  Variable calls_;
};

}  // namespace test

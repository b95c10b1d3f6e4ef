// Histories as a job's recorders would have left them.
#pragma once

#include <string>
#include <vector>

#include "rankwise/report.hpp"
#include "record/history.hpp"

namespace test {

using rankwise::sim::Report;
using rw::record::Ending;
using rw::record::Event;
using rw::record::History;

/// Writes one rank's history, call by call.
class Rank {
 public:
  Rank(int rank, int size, std::string backend);

  /// Later calls go to this group, which it opens if need be.
  Rank& in(const rw::GroupIdentity& group);
  Rank& in(const std::string& name, std::vector<std::int32_t> members = {});

  /// Each is done, unless one of the changes below follows. `line` is of "job.cpp".
  Rank& call(rw::Call call, bool joins_batch = false);
  Rank& all_reduce(int line, std::uint64_t count = 4);
  Rank& barrier(int line);
  Rank& send(int line, int peer, std::uint32_t tag = 0, std::uint64_t count = 4);
  Rank& recv(int line, int peer, std::uint32_t tag = 0, std::uint64_t count = 4);

  // These change the latest call.
  Rank& pending();
  Rank& blocked();                                     ///< it is pending, and the rank waits for it
  Rank& failed(rw_status status, int lost_rank = -1);  ///< while the rank waited for it
  Rank& on_stream(std::uint64_t stream);

  Rank& close();
  Rank& end(Ending::Kind kind, int code = 0);
  Rank& exit(int status = 0) { return end(Ending::Kind::exited, status); }

  /// Keeps the latest `count` events, and the earlier ones that are not done.
  Rank& wrap(std::size_t count);

  History history;

 private:
  Event& add(Event::Kind kind);

  std::string backend_;
  std::uint32_t member_ = 0;
  std::uint64_t batches_ = 0;
  std::vector<rw::CollectiveCounter> counters_;
};

/// Every rank starts in the group "world".
std::vector<Rank> job_of(int size, const std::string& backend = "gloo");

/// Leaves out the records of `missing`.
Report replay(const std::vector<Rank>& ranks, const std::vector<int>& missing = {});

/// Such as "missing-rank 0,1@12 2@11; warning deadlock ...", or else the verdict. An inconclusive
/// report starts with "inconclusive".
std::string outline(const Report& report);

}  // namespace test

#pragma once

#include <atomic>
#include <list>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "mesh.hpp"
#include "region.hpp"
#include "traffic.hpp"

namespace rw::ucx_backend {

/// One rank of a group. UCX moves data only while it is polled. A caller that waits does that
/// itself; the group's thread does it otherwise, and watches for peers that leave.
class Group {
 public:
  explicit Group(const rw_group_info& info);
  /// Fails what is pending.
  ~Group();
  Group(const Group&) = delete;
  Group& operator=(const Group&) = delete;

  void submit(const rw_op& op, rw_request* request);
  void progress();
  int wake_descriptor();
  void abort();
  void map_peers(std::uint64_t bytes, void** regions);

 private:
  using Lock = std::unique_lock<std::mutex>;

  Group(const rw_group_info& info, Clock::time_point deadline);

  /// Completes what has finished, without the lock meanwhile. False if nothing had.
  bool deliver(Lock& lock);
  void end_turn(Lock& lock);

  void serve();
  void take_turns(Lock& lock);
  void report_departures(Lock& lock);
  void leave(Lock& lock);
  void wake_caller();

  /// Collective: gives every member's note, each as long as `own`.
  std::vector<std::string> share(Lock& lock, const std::string& own, Clock::time_point deadline);
  std::vector<std::string> share_texts(Lock& lock, const std::string& own);

  rw_comm* owner_;
  Clock::duration timeout_;
  Mesh mesh_;
  std::vector<Region> regions_;
  std::vector<PeerRegion> peer_regions_;
  std::list<std::vector<std::string>> notes_;  // UCX may have those of a failed exchange
  Traffic traffic_;

  std::mutex mutex_;
  std::atomic<bool> has_requests_ = false;
  std::atomic<bool> caller_polled_ = false;  // since the thread last looked
  bool caller_came_ = false;                 // likewise, for any reason
  bool caller_may_sleep_ = false;
  bool caller_bell_rings_ = false;
  bool thread_naps_ = false;  // and so will look again by itself
  bool closing_ = false;
  Bell thread_bell_;
  Bell caller_bell_;
  DescriptorSet caller_events_;
  std::thread thread_;
};

}  // namespace rw::ucx_backend

// What the `sim` plugin needs from its host.
#pragma once

#include <memory>
#include <span>

#include "rank/buffers.hpp"
#include "support/failure.hpp"
#include "support/thrifty_mutex.hpp"

namespace rw::sim {

/// What a process is told about its place.
struct Placement {
  Model model = Model::nccl;
  std::int32_t process = 0;
  std::int32_t node_devices = 1;
  std::int32_t local_count = 1;
  std::int32_t local_index = 0;
};

/// A simulated process.
struct Session {
  Session(const Placement& place, HeapView* heap)
      : placement(place), buffers(static_cast<std::uint32_t>(place.process) * 977, heap) {}

  const Placement placement;
  ThriftyMutex mutex;  // never held while blocked in the engine
  Buffers buffers;
  std::vector<rw_group*> groups;  // those that are open
};

/// One of its threads.
class Caller {
 public:
  /// Blocks until the engine replies. Throws a `Failure` if the run has been stopped.
  virtual Reply ask(Request&& request) = 0;

  /// The two commonest requests, which a host may be able to take without a message.
  virtual void issue(Submission&& submission) {
    Issue request;
    request.submissions.push_back(std::move(submission));
    ask(std::move(request));
  }
  virtual Reply wait(std::span<const std::uint64_t> batches, std::int64_t timeout_ns) {
    return ask(Wait{{batches.data(), batches.data() + batches.size()}, timeout_ns});
  }

  std::shared_ptr<Session> session;
  /// Those of its last call, as hints for prefetching. They may have been freed since.
  const rw_group* last_group = nullptr;
  const rw_comm* last_comm = nullptr;
  std::unique_ptr<Issue> open_batch;
  /// While set, `rw_open` opens this group of the job, alone and without joining again.
  std::optional<Open> appointed;

 protected:
  ~Caller() = default;
};

/// Defined by each host. Throws a `Failure` if the calling thread is not being simulated.
Caller& current_caller();

const rw_plugin& sim_plugin();

/// For a request that is about no open group, so that an outage fails nothing else.
inline Reply unless_outage(Reply&& reply) {
  if (reply.outage) throw Failure(reply.outage->status, reply.outage->message);
  return std::move(reply);
}

/// The exception being handled, as the cause of a rank's failure.
inline std::string describe_exception() {
  const std::string what = current_failure().what();
  return "uncaught exception: " + what.substr(0, what.find('\n'));
}

}  // namespace rw::sim

// What the `sim` plugin needs from its host.
#pragma once

#include <memory>
#include <mutex>

#include "rank/buffers.hpp"
#include "support/failure.hpp"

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
  std::mutex mutex;  // never held while blocked in the engine
  Buffers buffers;
};

/// One of its threads.
class Caller {
 public:
  /// Blocks until the engine replies. Throws a `Failure` if the run has been stopped.
  virtual Reply ask(Request&& request) = 0;

  std::shared_ptr<Session> session;
  /// Those of its last call, as hints for prefetching. They may have been freed since.
  const rw_group* last_group = nullptr;
  const rw_comm* last_comm = nullptr;
  std::optional<Issue> open_batch;
  /// While set, `rw_open` opens this group of the job, alone and without joining again.
  std::optional<Open> appointed;

 protected:
  ~Caller() = default;
};

/// Defined by each host. Throws a `Failure` if the calling thread is not being simulated.
Caller& current_caller();

const rw_plugin& sim_plugin();

/// The exception being handled, as the cause of a rank's failure.
inline std::string describe_exception() {
  const std::string what = current_failure().what();
  return "uncaught exception: " + what.substr(0, what.find('\n'));
}

}  // namespace rw::sim

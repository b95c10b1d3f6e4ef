#pragma once

#include <condition_variable>
#include <cstddef>
#include <list>
#include <mutex>
#include <thread>
#include <vector>

#include "flight.hpp"
#include "mesh.hpp"
#include "rankwise/plugin.h"

namespace rw::gloo_backend {

/// What one thread waits for: a collective, or the sends and recvs of a batch.
struct Job {
  explicit Job(Mesh& mesh) : flight(mesh) {}

  Flight flight;
  const rw_op* collective = nullptr;
  std::vector<rw_request*> requests;
};

/// Jobs change hands by splicing, which neither moves nor allocates.
using Jobs = std::list<Job>;

/// One rank of a group, with the threads that wait for its operations. Gloo can only block, so
/// there are as many threads as there have ever been jobs at once.
class Group {
 public:
  /// Call it on a `quiet_thread`.
  explicit Group(const rw_group_info& info);
  /// Fails what is pending.
  ~Group();
  Group(const Group&) = delete;
  Group& operator=(const Group&) = delete;

  /// Adds an operation to `jobs`, which are this group's and not started yet.
  void add(Jobs& jobs, const rw_op& op, rw_request* request);
  void start(Jobs& jobs) noexcept;

  void abort() noexcept { leave(Exit::aborted); }

 private:
  void leave(Exit how) noexcept;
  void hire();
  void serve();
  rw_error* run(Job& job) noexcept;

  Mesh mesh_;
  Jobs last_job_;  // made in advance, so that leaving cannot fail

  std::mutex mutex_;
  std::condition_variable job_ready_;
  Jobs ready_;
  std::size_t free_threads_ = 0;  // those that will look at `ready_` without waiting for a peer
  bool closing_ = false;
  std::vector<std::thread> threads_;
};

}  // namespace rw::gloo_backend

#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>
#include <optional>
#include <vector>

#include "device.hpp"

namespace rw::nccl_backend {

/// A group's operations that are on a stream, in the order of issue. Each is made to follow the one
/// before, whatever their streams, so one event tells of all that came earlier.
///
/// The group's device must be current. Requests are completed with no lock held.
class Flights {
 public:
  /// `busy_groups` counts this group while it has any.
  explicit Flights(std::atomic<int>& busy_groups);

  // ---- For the submitting thread ----

  /// Holds what `stream` gets next until the operations so far are done.
  void follow_last(cudaStream_t stream) {
    if (stream != last_stream_ || stream == cudaStreamPerThread) change_stream(stream);
  }

  /// Completes finished requests if that saves making events. Never call it under a lock.
  void make_room() {
    if (count_ >= ring_.size()) land_older_half();
  }

  /// For an operation that is now on `stream`. One that `ends_run` stands for those before it, and
  /// the last of a batch or before a change of stream must.
  void add(rw_request* request, const rw_op& op, cudaStream_t stream, bool ends_run);

  /// For one that went into a graph, and so is only remembered for `hold`.
  void add_captured(const rw_op& op, cudaStream_t stream);

  // ---- For any thread ----

  [[nodiscard]] bool empty() const { return count_ == 0; }

  /// Holds what `stream` gets later until `batch` is done.
  void hold(cudaStream_t stream, std::uint64_t batch);

  /// The number after the last one that has finished, if any that is pending has.
  std::optional<std::uint64_t> find_finished();

  /// Completes those numbered below `end`: as aborted, once `fail_from_now` has been called.
  void land(std::uint64_t end);
  void land_all() { land(UINT64_MAX); }

  /// Aborted kernels end early, so an event then proves nothing about the data.
  void fail_from_now() { failing_ = true; }

  struct Oldest {
    std::uint64_t number;
    rw_site site;
  };

  /// The oldest, if the program may be waiting for it through CUDA, where the core cannot see.
  std::optional<Oldest> oldest_unwatched();

 private:
  struct Flight {
    rw_request* request = nullptr;
    std::uint64_t batch = 0;
    rw_site site{};
    bool has_event = false;
    Event event;  // stays with the slot
  };

  struct Captured {
    std::uint64_t batch = 0;
    cudaStream_t stream = nullptr;
    Event event;
  };

  Flight& at(std::uint64_t number) { return ring_[number & (ring_.size() - 1)]; }
  void change_stream(cudaStream_t stream);
  void land_older_half();
  void grow();
  bool has_ended(std::uint64_t& number);

  std::atomic<int>& busy_groups_;
  std::atomic<bool> failing_ = false;
  std::atomic<std::size_t> count_ = 0;
  cudaStream_t last_stream_ = nullptr;
  std::mutex mutex_;
  std::vector<Flight> ring_;  // a power of two
  std::uint64_t first_ = 0;
  std::uint64_t next_ = 0;
  std::uint64_t unwatched_end_ = 0;
  std::vector<Captured> captured_;
};

}  // namespace rw::nccl_backend

#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>
#include <thread>

#include "flights.hpp"
#include "patience.hpp"
#include "scratch.hpp"

namespace rw::nccl_backend {

/// One rank's NCCL communicator. A thread of its own, the keeper, watches it for errors and in the
/// end aborts or destroys it, either of which can block for as long as other ranks make it.
class Group {
 public:
  /// Blocks until it is connected. `close` frees it.
  static Group* open(const rw_group_info& info);
  static void close(Group* group);

  /// Holds what `stream` gets later until `batch` is done, on whichever groups it is.
  static void hold(cudaStream_t stream, std::uint64_t batch);

  explicit Group(const rw_group_info& info);

  /// Does not block.
  void abort();
  [[nodiscard]] bool aborting() const { return aborting_; }

  /// Ends the communicator through the core, which then calls `abort`. Hold no lock.
  void fail(const Error& cause);

  /// Waits, for a few seconds at most, until NCCL has let go of the communicator.
  void await_end();

  /// Completes what has finished.
  void progress() noexcept;

  void synchronize(cudaStream_t stream);

  /// With `calling` held: returns once what NCCL was last given is on its streams.
  void await_launch();

  [[nodiscard]] cudaStream_t stream_or_own(void* stream) const {
    return stream != nullptr ? static_cast<cudaStream_t>(stream) : own_stream_.get();
  }

  const int rank;
  const int size;
  const int device;
  DeviceMemory& memory;
  std::mutex calling;  // NCCL takes one thread at a time
  ncclComm_t comm = nullptr;
  Flights flights;
  Scratch scratch;
  std::byte* const barrier_byte;

 private:
  enum class Stage : std::uint8_t { watching, ending, ended };

  void keep();
  void watch();
  void check_for_errors();
  void check_deadline();
  void end_communicator();
  void reach(Stage stage);
  [[nodiscard]] Error timed_out(const std::string& what) const;

  rw_comm* const owner_;
  const Clock::duration timeout_;
  const Stream own_stream_;
  std::thread keeper_;

  std::atomic<bool> aborting_ = false;
  std::mutex mutex_;
  std::condition_variable changed_;
  bool closing_ = false;
  Stage stage_ = Stage::watching;

  // The keeper's: the oldest flight, and since when it has been that.
  std::optional<std::uint64_t> oldest_;
  Clock::time_point oldest_since_;
};

}  // namespace rw::nccl_backend

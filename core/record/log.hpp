// What dispatch tells the recorder.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <span>

#include "record/source.hpp"
#include "support/failure.hpp"

namespace rw::record {

class Recorder;

/// Who a rank is. `shares_job` is for a framework's groups, which are opened one by one.
struct RankPlace {
  std::uint64_t job = 0;
  int job_size = 0;
  int rank = 0;
  bool shares_job = false;
};

/// The recorder of a rank that is being opened. Null if recording is off.
std::shared_ptr<Recorder> recorder_for(const RankPlace& place);

/// Throws a `Failure` if a setting of the recorder is malformed.
void check_settings();

/// For rw_save_records. An empty `folder` is the one of the setting.
void save_records(const std::string& folder);

/// A pending event. It is empty if the event was not recorded.
struct Ticket {
  std::uint64_t* slot = nullptr;
  std::uint64_t stamp = 0;

  explicit operator bool() const { return slot != nullptr; }

  /// From any thread.
  void succeed() const {
    if (slot != nullptr && __atomic_load_n(slot, __ATOMIC_RELAXED) == stamp) {
      __atomic_store_n(slot, stamp - from_pending_to_done, __ATOMIC_RELEASE);
    }
  }

  static constexpr std::uint64_t from_pending_to_done = 0x7F * 257;
};

/// A thread's wait, as one rank's record has it.
struct WaitTicket {
  std::uint64_t* slot = nullptr;

  void clear() const;
  /// Leaves it in the record as `expired` or `failed`.
  void keep(Wait::State state) const;
};

/// One communicator's way into its rank's record. An empty one must be asked for nothing.
class Log {
 public:
  Log();
  ~Log();
  Log(const Log&) = delete;
  Log& operator=(const Log&) = delete;

  /// Stays empty if `recorder` is null or has no room for the group.
  void join(std::shared_ptr<Recorder> recorder, const Member& member, bool is_direct);

  explicit operator bool() const { return state_ != nullptr; }
  [[nodiscard]] std::shared_ptr<Source> source() const;
  [[nodiscard]] bool shares_record_with(const Log& other) const;

  /// The group's opening, which is pending until the ticket succeeds or fails.
  Ticket opening(rw_site site);
  void closed();

  /// For a numbered call. These two do not overlap, as the submissions that they are part of don't.
  Ticket issue(const rw_op& op);
  /// The plugin has taken what was issued.
  void started() { __atomic_store_n(starting_, 0, __ATOMIC_RELEASE); }

  // From any thread.
  void fail(const Ticket& ticket, const Failure& failure);
  void stream_wait(void* stream, std::uint64_t batch, rw_site site);
  WaitTicket wait_for_work(std::span<const std::uint64_t> batches, bool is_whole,
                           std::int64_t timeout_ns, rw_site site);
  WaitTicket wait_for_stream(void* stream, rw_site site);

 private:
  struct State;

  std::unique_ptr<State> state_;
  std::uint64_t* starting_ = nullptr;
};

}  // namespace rw::record

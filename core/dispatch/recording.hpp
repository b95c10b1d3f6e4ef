// Puts dispatch's objects in the recorder's terms.
#pragma once

#include <span>

#include "dispatch/comm.hpp"
#include "support/small_vector.hpp"

namespace rw {

class Work;

/// Throws if the fields of `config` that place a framework's group in its job are out of range.
void check_recording(const rw_config& config);

/// For a seat of a world. Groups that are made from it copy the seat.
std::shared_ptr<record::Recorder> recorder_for(const rw_config& config, const Seat& seat);

void join_record(record::Log& log, const Seat& seat);

/// Shows a thread's wait for `works` in the record of each rank that has a part in them.
class WaitNote {
 public:
  /// `timeout_ns` is negative if the caller gave none.
  WaitNote(std::span<Work* const> works, std::int64_t timeout_ns, rw_site site)
      : works_(works), timeout_ns_(timeout_ns), site_(site) {}
  ~WaitNote() {
    if (!tickets_.empty()) withdraw();
  }
  WaitNote(const WaitNote&) = delete;
  WaitNote& operator=(const WaitNote&) = delete;

  /// Once the thread finds that it must wait. Further calls do nothing.
  void show() {
    if (!is_shown_ && timeout_ns_ != 0) write();
  }

 private:
  void write();
  void withdraw();

  std::span<Work* const> works_;
  std::int64_t timeout_ns_;
  rw_site site_;
  bool is_shown_ = false;
  SmallVector<record::WaitTicket> tickets_;
};

/// The same for a wait on a stream, from its start.
class StreamNote {
 public:
  StreamNote(Comm& comm, void* stream, rw_site site);
  ~StreamNote();
  StreamNote(const StreamNote&) = delete;
  StreamNote& operator=(const StreamNote&) = delete;

 private:
  const Comm& comm_;
  record::WaitTicket ticket_;
};

}  // namespace rw

// One rank's dump of PyTorch's flight recorder.
#pragma once

#include <string>
#include <vector>

#include "replay/call_pool.hpp"

namespace rw::replay::torch {

struct ProcessGroup {
  std::string name;
  std::string description;
  std::string backend;
  std::vector<std::int32_t> ranks;  // empty if the dump does not give them, as on Gloo
  std::uint64_t collectives = 0;    // how many the rank has issued
  /// Batches of sends and recvs took collectives' numbers, so those differ between ranks.
  bool is_misnumbered = false;
  /// How many earlier groups of the dump had its name. Their calls are left out.
  int predecessors = 0;

  [[nodiscard]] bool is_default() const { return description == "default_pg"; }
};

/// A send, a recv, or a collective with all that was coalesced into it.
struct Entry {
  const Call* call = nullptr;  // a transfer's peer is -1 if it is not given
  std::uint32_t group = 0;
  std::uint64_t number = 0;  // of a collective in its group, from 1
  std::uint64_t batch = 0;
  bool is_coalesced = false;
  bool blocks = false;     // the stack shows a `send` or `recv` that waits
  bool completed = false;  // which Gloo never says
  bool retired = false;    // it is over, whether it succeeded or not
};

struct Dump {
  std::vector<ProcessGroup> groups;  // those that have entries
  std::vector<Entry> entries;
  bool is_whole = true;  // it has every call since the start
  bool has_frames = false;
  int job_size = 0;           // 0 if it is not given
  int least_job_size = 0;     // that holds every rank that it mentions
  std::int64_t first_ns = 0;  // when the oldest and the newest entry were made
  std::int64_t last_ns = 0;
  std::int64_t timeout_ns = 0;  // the longest of any entry
  std::string thread;           // that made the newest entry, if the dump says
  CallPool calls;
};

/// Whether a file that starts so is JSON or a pickle at all.
bool may_be_dump(std::string_view start);

/// Throws a `Failure` whose text goes on from the file's name, as in "is truncated".
Dump read_dump(std::string_view bytes);

}  // namespace rw::replay::torch

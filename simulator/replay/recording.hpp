// A recorded job in the one form that is replayed, whether Rankwise or PyTorch wrote it down.
#pragma once

#include <string>
#include <vector>

#include "rankwise/report.hpp"
#include "record/history.hpp"
#include "replay/call_pool.hpp"

namespace rw::replay {

using rankwise::sim::Model;

enum class Outcome : std::uint8_t {
  done,
  over,       // the rank's last call, which has either succeeded or been given up
  unfinished  // pending, or ended by a timeout, an abort or the loss of a peer
};

struct Step {
  const Call* call = nullptr;  // null if it only makes `stream` wait for `batch`
  std::uint64_t sequence = 0;  // among its seat's collectives, or sends or recvs with its peer
  std::uint64_t number = 0;    // of a collective, as users count
  std::uint64_t batch = 0;
  std::uint64_t stream = 0;
  std::uint32_t seat = 0;
  Outcome outcome = Outcome::done;
  bool is_abridged = false;  // only its kind can be compared
  bool is_fed = true;        // to the engine; `align` takes more away
};

/// A rank's place in a group, with what it has issued there since the start.
struct Seat {
  std::size_t group = 0;
  int rank = 0;  // in the group
  std::uint64_t collectives = 0;
  std::vector<record::Traffic> traffic{};  // by ascending peer
  bool has_left = false;                   // of its own accord, and not because the job had failed
  bool has_timed_out = false;
  bool has_failed_collective = false;
};

/// Where a thread was stopped.
struct Block {
  enum class Until : std::uint8_t { any_ends, all_end, peers_issue };

  Until until = Until::all_end;
  std::vector<std::uint64_t> batches;
};

/// One rank, up to where the job went wrong.
struct Trace {
  enum class Fate : std::uint8_t {
    unknown,  // it may have gone on, for all that its record shows
    exited,
    failed,  // by itself
    lost     // to its peers; that is a cause unless the job was hung anyway
  };

  int rank = 0;
  std::uint64_t process = 0;
  std::vector<Seat> seats;
  bool has_every_seat = false;  // and so has issued nothing in its other groups
  std::vector<Step> steps;
  std::vector<Block> blocks;
  bool has_busy_thread = false;  // beside those
  bool may_act_yet = false;      // it still runs, and may have threads that have made no call
  Fate fate = Fate::unknown;
  std::string failure;            // such as "it was killed by SIGSEGV"
  const char* state = "running";  // for a row of a report
};

struct RecordedGroup {
  GroupIdentity identity;
  Model model = Model::nccl;
};

struct Recording {
  int size = 0;
  bool is_from_pytorch = false;
  std::vector<RecordedGroup> groups;
  std::vector<Trace> traces;  // by ascending rank; ranks with no usable record have none

  // Sentences for the report.
  std::vector<std::string> problems;  // with the files; always shown, and they rule out "clean"
  std::vector<std::string> doubts;    // they rule it out too, and do not matter beside a bug
  std::vector<std::string> notes;     // on what a record cannot show
  std::string at_timeout;  // who was waited for, as the first rank that timed out was told

  std::vector<std::string> files;  // that it was read from, usable or not

  // What the steps' calls are kept in.
  std::vector<record::History> histories;
  std::deque<CallPool> pools;
};

}  // namespace rw::replay

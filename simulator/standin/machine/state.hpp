// What the stand-ins know of a program, beyond what the engine does.
#pragma once

#include <chrono>
#include <functional>

#include "engine/state.hpp"
#include "standin/machine/memory.hpp"
#include "standin/machine/refusal.hpp"

namespace rw::standin {

class Machine;
struct Process;

/// Of a stream, event, graph or communicator, as the program holds it. None is given out twice.
using Handle = std::uint64_t;

/// Operations that something must wait for.
using Ops = sim::Stream;

/// Every rank's end of one communicator.
struct Clique {
  struct Seat {
    bool is_gone = false;  // destroyed, aborted, or its process has ended
    // Who made its latest collective call, and in which launch.
    std::uint64_t collectives = 0;
    std::uint64_t caller = 0;
    std::uint64_t launch = 0;
  };

  std::uint64_t group = 0;  // the engine's
  std::vector<Seat> seats;
};

struct Comm {
  Process* process = nullptr;
  Handle handle = 0;
  int rank = 0;
  int size = 0;
  int device = 0;
  bool is_blocking = true;

  bool is_gathering = true;
  std::shared_ptr<Clique> clique;  // null until every rank has come
  std::optional<Refusal> error;    // lasting
  Ops work;                        // its latest, which follows all the rest
  std::uint64_t splits = 0;
  bool is_finalized = false;
  bool is_aborted = false;

  // A non-blocking one is in progress until the program has been told otherwise.
  bool is_in_progress = false;
  Ops contacts;
  std::weak_ptr<Comm>
      relative;  // in a split, the parent or the child; polling either tells of both
};

using CommPtr = std::shared_ptr<Comm>;

/// A rank's call to make a communicator.
struct Arrival {
  std::string meeting_point;  // the unique id, or which split of which parent
  int place = 0;              // its rank there
  int places = 0;
  CommPtr comm;
  std::int64_t color = 0;  // negative to join none
  int key = 0;
  Address handle_at = 0;
  const char* call = nullptr;
  rw_site site{};
  int known_as = 0;  // in reports
};

/// An NCCL operation, or else a copy or a fill.
struct Task {
  Call call;
  sim::Footprint memory;
  int device = 0;
  Handle stream = 0;
  CommPtr comm{};
  std::optional<std::byte> fill{};
  bool is_staged = false;  // its input is taken at the call, and may then change
};

/// Tasks that start together.
struct Node {
  std::vector<Task> tasks;
  std::set<std::size_t> after;  // earlier nodes
};

using Graph = std::vector<Node>;

enum CaptureMode : int { capture_global, capture_thread_local, capture_relaxed };

struct Capture {
  Graph graph;
  Handle id = 0;
  Handle origin = 0;
  std::uint64_t caller = 0;
  int mode = capture_global;
  bool is_ruined = false;
  bool has_ended = false;
};

/// How far a stream has got: in work, or while it is captured in a graph.
struct Position {
  Ops ops;
  std::shared_ptr<Capture> capture;
  std::set<std::size_t> nodes;
};

struct Stream : Position {
  int device = 0;
  bool follows_default = true;  // it is ordered with the legacy default stream
  int priority = 0;
};

struct Event : Position {
  int device = 0;
  bool is_timed = true;
  std::optional<std::chrono::steady_clock::time_point> recorded_at;
};

struct Device {
  int physical = 0;  // its number on the node
  Handle default_stream = 0;
  Ops of_destroyed_streams;
  std::set<int> peers;

  int rank = 0;  // in reports; a guess until it has joined a communicator
  bool has_rank = false;
  const char* last_call = nullptr;  // to NCCL
  rw_site last_site{};
  sim::Group* copier = nullptr;  // to the engine, a copy is a broadcast in this group of one
};

/// An operation that the host has yet to wait for.
struct Flight {
  sim::OpPtr op;
  int device = 0;
  CommPtr comm;
  bool watches_input = false;  // in host memory
  sim::SharedPayload input;    // what that must hold; for a copy, its output tells
};

struct Process {
  Process(int id, sim::Process& in_engine) : pid(id), engine(in_engine), memory(id) {}

  int pid;
  sim::Process& engine;
  std::map<std::string, std::string, std::less<>> environment;
  bool is_numbered = false;  // by its launcher
  bool uses_mpi = false;
  bool has_ended = false;
  bool inherits_cuda = false;  // it was forked after its parent had used CUDA
  bool uses_cuda = false;
  bool has_tried_nccl = false;
  bool has_ranks = false;

  std::vector<Device> devices;
  Memory memory;
  std::map<Handle, Stream> streams;
  std::map<Handle, Event> events;
  std::map<Handle, std::shared_ptr<const Graph>> graphs;
  std::map<Handle, std::shared_ptr<const Graph>> runnable_graphs;
  std::map<Handle, CommPtr> comms;
  std::vector<std::shared_ptr<Capture>> captures;  // under way
  std::map<std::uint64_t, Flight> flights;         // by ticket

  std::string last_nccl_error;
  std::string last_refusal;  // of either library, with its line

  [[nodiscard]] std::string variable(std::string_view name) const {
    const auto found = environment.find(name);
    return found == environment.end() ? "" : found->second;
  }
  Device& device(int number) { return devices[static_cast<std::size_t>(number)]; }
};

/// What lies between ncclGroupStart and ncclGroupEnd.
struct OpenGroup {
  int depth = 0;
  std::vector<Task> tasks;
  std::vector<Arrival> arrivals;
  std::vector<CommPtr> comms;
  std::optional<Refusal> error;
};

/// A thread of the program.
struct Caller {
  Machine& machine;
  Process& process;
  sim::Thread& engine;
  std::uint64_t number;
  int thread_id;

  int last_cuda_error = cudaSuccess;
  std::map<int, Handle> own_streams{};  // by device
  OpenGroup group{};

  // The call that it is in.
  bool is_in_call = false;
  const char* call = nullptr;
  rw_site site{};
  int device = 0;
  int capture_mode = capture_global;
  bool defaults_to_own_stream = false;
  CommPtr subject{};  // the communicator that it names
  int result = 0;

  // The call goes on with `then`, once the engine lets it and `is_ready`, if set, says so.
  std::function<bool()> is_ready{};
  std::function<void()> then{};
  /// Set for a query, which may be ended sooner with `result` as it stands.
  std::optional<std::chrono::steady_clock::time_point> asking_since{};
  bool is_stopped = false;  // for good
};

}  // namespace rw::standin

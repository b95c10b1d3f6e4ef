// The lives of communicators.
#include <climits>

#include "standin/machine/calls.hpp"
#include "standin/machine/work.hpp"

namespace rw::standin {
namespace {

using UniqueId = std::array<char, 128>;

constexpr std::string_view id_prefix = "rankwise ";

/// The start of ncclConfig_t.
struct Config {
  std::size_t size;
  unsigned magic;
  unsigned version;
  int blocking;
};

UniqueId make_id(Machine& machine) {
  UniqueId id{};
  fmt::format_to(id.data(), "{}{}", id_prefix, machine.new_number());
  return id;
}

bool asks_to_block(const Process& process, Pointer<Config> given, bool by_default) {
  int blocking = INT_MIN;
  if (given) {
    const Config config = given.get();
    if (config.magic != 0xcafebeef) {
      refuse(ncclInvalidArgument, "the config did not start as NCCL_CONFIG_INITIALIZER");
    }
    blocking = config.blocking;
    if (blocking != INT_MIN && blocking != 0 && blocking != 1) {
      refuse(ncclInvalidArgument, "the config's `blocking` is {}, and not 0 or 1", blocking);
    }
  }
  const std::string forced = process.variable("NCCL_COMM_BLOCKING");
  if (forced == "0" || forced == "1") return forced == "1";
  return blocking == INT_MIN ? by_default : blocking == 1;
}

// `arrival` lacks only its communicator and its call.
CommPtr begin_comm(Caller& caller, Arrival arrival, int device, bool is_blocking) {
  auto comm = std::make_shared<Comm>();
  comm->process = &caller.process;
  comm->handle = arrival.color < 0 ? 0 : caller.machine.new_handle();
  comm->device = device;
  comm->is_blocking = is_blocking;
  caller.process.memory.put(arrival.handle_at, &comm->handle, sizeof(Handle));
  if (comm->handle != 0) caller.process.comms.emplace(comm->handle, comm);
  const Device& owner = caller.process.device(device);
  arrival.known_as = owner.has_rank ? owner.rank : arrival.place;
  arrival.comm = comm;
  arrival.call = caller.call;
  arrival.site = caller.site;
  caller.group.comms.push_back(caller.subject ? caller.subject : comm);  // a parent decides
  caller.group.arrivals.push_back(std::move(arrival));
  return comm;
}

Arrival arrival_at(const UniqueId& id, int rank, int size, Pointer<Handle> handle) {
  Arrival arrival;
  arrival.meeting_point.assign(id.data(), id.size());
  arrival.place = arrival.key = rank;
  arrival.places = size;
  arrival.handle_at = handle.address;
  return arrival;
}

void init_with_config(Caller& caller, Pointer<Handle> handle, int size, Pointer<UniqueId> id,
                      int rank, Pointer<Config> config) {
  caller.process.has_tried_nccl = true;
  const int device = current_device(caller);
  if (rank < 0 || rank >= size)
    refuse(ncclInvalidArgument, "there is no rank {} of {}", rank, size);
  Arrival arrival = arrival_at(id.get(), rank, size, handle);
  if (!arrival.meeting_point.starts_with(id_prefix)) {
    refuse(ncclSystemError,
           "the id is not from ncclGetUniqueId; let one rank call that, and pass all {} bytes to "
           "the others",
           sizeof(UniqueId));
  }
  if (caller.machine.used_ids.contains(arrival.meeting_point)) {
    refuse(ncclSystemError, "the id has made a communicator already; get a new one for each");
  }
  begin_comm(caller, std::move(arrival), device, asks_to_block(caller.process, config, true));
  flush_group(caller);
}

void init_rank(Caller& caller, Pointer<Handle> handle, int size, Pointer<UniqueId> id, int rank) {
  init_with_config(caller, handle, size, id, rank, {});
}

void init_scalable(Caller& caller, Pointer<Handle> handle, int size, int rank, int id_count,
                   Pointer<UniqueId> ids, Pointer<Config> config) {
  if (id_count < 1 || id_count > size) {
    refuse(ncclInvalidArgument, "{} ids cannot serve {}", id_count, counted(size, "rank"));
  }
  init_with_config(caller, handle, size, ids, rank, config);
}

void init_all(Caller& caller, Pointer<Handle> handles, int size, Pointer<int> listed) {
  caller.process.has_tried_nccl = true;
  if (size < 0) refuse(ncclInvalidArgument, "{} is no number of devices", size);
  std::vector<int> devices;
  for (std::size_t rank = 0; rank < static_cast<std::size_t>(size); ++rank) {
    devices.push_back(listed ? (listed + rank).get() : static_cast<int>(rank));
    require_device(caller, devices.back());
    (handles + rank).set(0);
  }
  const UniqueId id = make_id(caller.machine);
  for (std::size_t rank = 0; rank < devices.size(); ++rank) {
    begin_comm(caller, arrival_at(id, static_cast<int>(rank), size, handles + rank), devices[rank],
               asks_to_block(caller.process, {}, true));
  }
  flush_group(caller);
}

void split(Caller& caller, Handle parent_handle, int color, int key, Pointer<Handle> handle,
           Pointer<Config> config) {
  Comm& parent = ready_comm(caller, parent_handle);
  Arrival arrival = arrival_at({}, parent.rank, parent.size, handle);
  arrival.meeting_point = fmt::format("split {} of {}", parent.splits, parent.clique->group);
  // Only NCCL_SPLIT_NOCOLOR, which is -1, joins none.
  arrival.color = color == -1 ? -1 : static_cast<std::int64_t>(static_cast<unsigned>(color));
  arrival.key = key;
  const CommPtr child = begin_comm(caller, std::move(arrival), parent.device,
                                   asks_to_block(caller.process, config, parent.is_blocking));
  if (!parent.is_blocking) {
    parent.relative = child;
    child->relative = caller.subject;
  }
  ++parent.splits;
  flush_group(caller);
}

void finalize(Caller& caller, Handle handle) {
  if (handle == 0) return;
  Comm& comm = ready_comm(caller, handle);
  if (std::exchange(comm.is_finalized, true))
    refuse(ncclInvalidArgument, "it was finalized before");
  if (comm.is_blocking) return await(caller, comm.work);
  comm.is_in_progress = true;
  caller.result = caller.group.depth > 0 ? ncclSuccess : ncclInProgress;
}

void close_after_work(Caller& caller, Comm& comm) {
  if (comm.is_gathering) withdraw(caller.machine, comm);
  caller.process.comms.erase(comm.handle);
  if (!comm.clique) return;
  await(caller, comm.work, [&caller, &comm] {
    comm.clique->seats[static_cast<std::size_t>(comm.rank)].is_gone = true;
    comm.work.clear();
    caller.machine.ask(caller, sim::Close{{comm.clique->group, comm.rank}, comm.is_aborted});
  });
}

void destroy(Caller& caller, Handle handle) {
  if (handle == 0) return;
  Comm& comm = comm_of(caller, handle);
  if (comm.is_gathering) refuse(ncclInvalidArgument, "it is still connecting; use ncclCommAbort");
  close_after_work(caller, comm);
}

void abort(Caller& caller, Handle handle) {
  if (handle == 0) return;
  Comm& comm = comm_of(caller, handle);
  comm.is_aborted = true;
  close_after_work(caller, comm);
}

// A peer that has gone shows only to a rank whose work needs it.
void look_for_lost_peers(Comm& comm) {
  for (const auto& [ticket, flight] : comm.process->flights) {
    const sim::Meeting* meeting = flight.op->meeting;
    if (comm.error || flight.comm.get() != &comm || flight.op->ended || meeting == nullptr)
      continue;
    for (std::size_t place = 0; place < meeting->ops.size(); ++place) {
      const int peer = meeting->rank_at(place);
      if (!comm.clique->seats[static_cast<std::size_t>(peer)].is_gone) continue;
      comm.error.emplace(ncclRemoteError, fmt::format("rank {} has closed its connections", peer));
    }
  }
}

bool has_settled(Comm& comm) {
  look_for_lost_peers(comm);
  const CommPtr relative = comm.relative.lock();
  const bool is_gathering = comm.is_gathering || (relative && relative->is_gathering);
  const auto is_connected = [](const sim::OpPtr& op) { return op->contact_time != 0 || op->ended; };
  const auto has_ended = [](const sim::OpPtr& op) { return op->ended; };
  return comm.error || !comm.is_in_progress ||
         (!is_gathering && std::ranges::all_of(comm.contacts, is_connected) &&
          (!comm.is_finalized || std::ranges::all_of(comm.work, has_ended)));
}

void get_async_error(Caller& caller, Handle handle, Pointer<int> state) {
  Comm& comm = comm_of(caller, handle);
  if (!has_settled(comm)) {
    state.set(ncclInProgress);
    caller.asking_since = std::chrono::steady_clock::now();
    caller.is_ready = [&comm] { return has_settled(comm); };
  }
  caller.then = [&caller, &comm, state] {
    comm.is_in_progress = false;
    comm.contacts.clear();
    if (const CommPtr relative = std::exchange(comm.relative, {}).lock()) {
      relative->is_in_progress = false;
      relative->relative.reset();
    }
    state.set(comm.error ? comm.error->for_nccl() : ncclSuccess);
    if (comm.error) {
      caller.process.last_nccl_error = comm.error->reason;
      caller.process.last_refusal = fmt::format("{} at {} had said: {}", caller.call,
                                                describe(caller.site), comm.error->reason);
    } else if (comm.is_finalized) {
      await(caller, comm.work);
    }
  };
}

template <int Comm::*field>
void get(Caller& caller, Handle handle, Pointer<int> value) {
  value.set(ready_comm(caller, handle).*field);
}

void get_version(Caller& caller, Pointer<int> version) {
  version.set(caller.machine.setup.nccl_version);
}

void get_unique_id(Caller& caller, Pointer<UniqueId> id) { id.set(make_id(caller.machine)); }

void get_last_error(Caller& caller, Address text) {
  const std::string last = caller.process.last_nccl_error.substr(0, STANDIN_LAST_ERROR_BYTES - 1);
  caller.process.memory.put(text, last.c_str(), last.size() + 1);
}

// Registering only makes a real NCCL faster.
void register_buffer(Caller& caller, Handle comm, Address start, std::size_t bytes,
                     Pointer<Handle> registration) {
  ready_comm(caller, comm);
  caller.process.memory.checked(start, bytes, "buffer");
  registration.set(caller.machine.new_handle());
}

void deregister_buffer(Caller& caller, Handle comm) { comm_of(caller, comm); }

}  // namespace

Comm& comm_of(Caller& caller, Handle handle) {
  const auto found = caller.process.comms.find(handle);
  if (found != caller.process.comms.end()) return *(caller.subject = found->second);
  refuse(ncclInvalidArgument, "the communicator {}",
         handle == 0 ? "is null" : "was never made, or has been destroyed");
}

Comm& ready_comm(Caller& caller, Handle handle) {
  Comm& comm = comm_of(caller, handle);
  if (comm.error) throw Refusal(comm.error->for_nccl(), comm.error->reason);
  if (comm.is_in_progress) {
    refuse(ncclInvalidArgument,
           "the communicator is still in progress; poll ncclCommGetAsyncError until it is not");
  }
  if (comm.is_gathering) {
    refuse(ncclInvalidUsage, "the communicator is not ready until the group that makes it ends");
  }
  return comm;
}

void cover_communicators(CallTable& table) {
  const auto since = [](int minor) { return nccl_version_code(2, minor, 0); };
  cover<get_version>(table, "ncclGetVersion");
  cover<get_unique_id>(table, "ncclGetUniqueId");
  cover<get_last_error>(table, "ncclGetLastError");
  cover<init_rank>(table, "ncclCommInitRank");
  cover<init_with_config>(table, "ncclCommInitRankConfig", since(14));
  cover<init_scalable>(table, "ncclCommInitRankScalable", since(23));
  cover<init_all>(table, "ncclCommInitAll");
  cover<split>(table, "ncclCommSplit", since(18));
  cover<finalize>(table, "ncclCommFinalize", since(14));
  cover<destroy>(table, "ncclCommDestroy");
  cover<abort>(table, "ncclCommAbort");
  cover<get_async_error>(table, "ncclCommGetAsyncError");
  cover<get<&Comm::size>>(table, "ncclCommCount");
  cover<get<&Comm::device>>(table, "ncclCommCuDevice");
  cover<get<&Comm::rank>>(table, "ncclCommUserRank");
  cover<allocate_on_device>(table, "ncclMemAlloc", since(19));
  cover<free_on_device>(table, "ncclMemFree", since(19));
  cover<register_buffer>(table, "ncclCommRegister", since(19));
  cover<deregister_buffer>(table, "ncclCommDeregister", since(19));
  cover<register_buffer>(table, "ncclCommWindowRegister", since(27));
  cover<deregister_buffer>(table, "ncclCommWindowDeregister", since(27));
}

}  // namespace rw::standin

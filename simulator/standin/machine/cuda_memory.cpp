// Allocations, copies and fills.
#include "standin/machine/calls.hpp"
#include "standin/machine/work.hpp"

namespace rw::standin {
namespace {

using Kind = Allocation::Kind;

enum Direction : int { host_to_host, host_to_device, device_to_host, device_to_device, inferred };

std::uint64_t& bytes_in_use(Machine& machine, Process& process, int device) {
  return machine.bytes_in_use[{process.engine.node, process.device(device).physical}];
}

void take_device_memory(Caller& caller, Pointer<Address> pointer, std::size_t bytes, int device) {
  pointer.set(0);
  if (bytes == 0) return;
  std::uint64_t& used = bytes_in_use(caller.machine, caller.process, device);
  const std::uint64_t left = caller.machine.setup.device_bytes - used;
  if (bytes > left) {
    throw Refusal(cudaErrorMemoryAllocation,
                  fmt::format("{} were asked for and {} are free; RANKWISE_STANDIN_MEMORY sets a "
                              "device's size",
                              counted(bytes, "byte"), left));
  }
  pointer.set(caller.process.memory.allocate(bytes, device, caller.site));
  used += bytes;
}

// The library in the process has allocated `block`.
template <Kind kind>
void allocate_on_host(Caller& caller, Pointer<Address> pointer, std::size_t bytes, Address block) {
  const int device = current_device(caller);
  require_safe_for_captures(caller);
  if (bytes > 0 && block == 0) throw Refusal(cudaErrorMemoryAllocation, "the host has too little");
  pointer.set(block);
  if (bytes > 0) caller.process.memory.adopt({{block, block + bytes}, kind, device, caller.site});
}

const Allocation& allocation_to_free(Caller& caller, Address address,
                                     std::initializer_list<Kind> kinds) {
  const Allocation* allocation = caller.process.memory.find(address);
  if (allocation == nullptr || allocation->range.begin != address) {
    refuse(cudaErrorInvalidValue, "the pointer is not the start of a live allocation");
  }
  if (std::ranges::count(kinds, allocation->kind) == 0) {
    refuse(cudaErrorInvalidValue, "the memory from {} is of a kind that another call frees",
           describe(allocation->site));
  }
  return *allocation;
}

// Freeing waits for the device, and for any other that uses the memory.
void free_when_idle(Caller& caller, const Allocation& allocation) {
  require_safe_for_captures(caller);
  Ops ops;
  for (const auto& [ticket, flight] : caller.process.flights) {
    if (flight.device == allocation.device || flight.op->memory.uses(allocation.range)) {
      ops.push_back(flight.op);
    }
  }
  await(caller, ops, [&caller, start = allocation.range.begin] {
    release_memory(caller.machine, caller.process, start);
  });
}

void free_pinned(Caller& caller, Address address) {
  current_device(caller);
  if (address != 0) free_when_idle(caller, allocation_to_free(caller, address, {Kind::pinned}));
}

void register_host(Caller& caller, Address start, std::size_t bytes) {
  const int device = current_device(caller);
  Memory& memory = caller.process.memory;
  if (bytes == 0 || Memory::is_device_address(start)) {
    refuse(cudaErrorInvalidValue, "the range is empty, or is not host memory");
  }
  if (memory.overlaps_any({start, start + bytes})) {
    throw Refusal(cudaErrorHostMemoryAlreadyRegistered, "some of it is registered already");
  }
  memory.adopt({memory.checked(start, bytes, "range"), Kind::registered, device, caller.site});
}

void unregister_host(Caller& caller, Address start) {
  current_device(caller);
  if (caller.process.memory.find(start) == nullptr) {
    throw Refusal(cudaErrorHostMemoryNotRegistered, "it is not registered");
  }
  free_when_idle(caller, allocation_to_free(caller, start, {Kind::registered}));
}

void get_device_pointer(Caller& caller, Pointer<Address> pointer, Address host) {
  current_device(caller);
  if (caller.process.memory.find(host) == nullptr || Memory::is_device_address(host)) {
    throw Refusal(cudaErrorInvalidValue, "the memory is not pinned");
  }
  pointer.set(host);
}

void get_memory_info(Caller& caller, Pointer<std::size_t> free, Pointer<std::size_t> total) {
  const std::uint64_t size = caller.machine.setup.device_bytes;
  const std::uint64_t used = bytes_in_use(caller.machine, caller.process, current_device(caller));
  if (free) free.set(size - used);
  if (total) total.set(size);
}

struct PointerAttributes {
  enum Type : int { unregistered, host, device, managed };

  Type type = unregistered;
  int device_number = -2;
  Address device_pointer = 0;
  Address host_pointer = 0;
};

void get_pointer_attributes(Caller& caller, Pointer<PointerAttributes> found, Address address) {
  current_device(caller);
  const Allocation* allocation = caller.process.memory.find(address);
  if (allocation == nullptr) return found.set({.host_pointer = address});
  if (allocation->kind == Kind::device) {
    return found.set({PointerAttributes::device, allocation->device, address, 0});
  }
  const bool is_managed = allocation->kind == Kind::managed;
  found.set({is_managed ? PointerAttributes::managed : PointerAttributes::host, allocation->device,
             address, address});
}

Task task_on(Caller& caller, Handle stream, Range from, Range to) {
  Task task{{}, {from, to, {to, {}}}};
  task.call.kind = RW_OP_BROADCAST;
  task.call.bookkeeping = true;
  task.call.user_name = caller.call;
  task.call.type = {RW_UINT8, 1};
  task.call.count = to.size();
  task.call.site = caller.site;
  task.stream = resolve_stream(caller, stream);
  task.device = caller.process.streams.at(task.stream).device;
  return task;
}

void check_against_open_group(Caller& caller, const Task& copy) {
  for (const Task& queued : caller.group.tasks) {
    if (!queued.memory.writes(copy.memory.input)) continue;
    const int rank = caller.process.device(queued.device).rank;
    return caller.machine.complain(
        caller, make_finding(FindingKind::read_before_wait,
                             fmt::format("{} reads the output of {}, whose group is still open",
                                         caller.call, queued.call.name()),
                             {row(rank, copy.call), row(rank, queued.call)}));
  }
}

void run(Caller& caller, Task task, bool waits) {
  if (task.memory.output.empty()) return;
  check_against_open_group(caller, task);
  const Stream& stream = caller.process.streams.at(task.stream);
  enqueue(caller, {std::move(task)});
  if (waits && !stream.capture) await(caller, stream.ops);
}

bool is_pageable(Caller& caller, Address address) {
  return caller.process.memory.find(address) == nullptr;
}

void check_direction(Caller& caller, Address to, Address from, int direction) {
  if (direction < host_to_host || direction > inferred) {
    refuse(cudaErrorInvalidMemcpyDirection, "{} is no direction", direction);
  }
  const auto check = [&](Address address, const char* role, Direction one_way) {
    if ((direction != one_way && direction != device_to_device) || !is_pageable(caller, address)) {
      return;
    }
    refuse(cudaErrorInvalidValue, "the {} is in host memory, and the direction says otherwise",
           role);
  };
  check(to, "destination", host_to_device);
  check(from, "source", device_to_host);
}

Task copy_task(Caller& caller, Address to, Address from, std::size_t bytes, int direction,
               Handle stream) {
  current_device(caller);
  const Range destination = caller.process.memory.checked(to, bytes, "destination");
  const Range source = caller.process.memory.checked(from, bytes, "source");
  if (bytes > 0) check_direction(caller, to, from, direction);
  return task_on(caller, stream, source, destination);
}

void copy(Caller& caller, Address to, Address from, std::size_t bytes, int direction) {
  const bool stays_on_device = Memory::is_device_address(to) && Memory::is_device_address(from);
  run(caller, copy_task(caller, to, from, bytes, direction, 0), !stays_on_device);
}

// Pageable memory goes through a buffer of the driver's, so the call is done with it on return.
void copy_async(Caller& caller, Address to, Address from, std::size_t bytes, int direction,
                Handle stream) {
  Task task = copy_task(caller, to, from, bytes, direction, stream);
  task.is_staged = is_pageable(caller, from);
  run(caller, std::move(task), is_pageable(caller, to));
}

void copy_peer_async(Caller& caller, Address to, int to_device, Address from, int from_device,
                     std::size_t bytes, Handle stream) {
  require_device(caller, to_device);
  require_device(caller, from_device);
  run(caller, copy_task(caller, to, from, bytes, device_to_device, stream), false);
}

// It follows the work of both devices and of the current one, and precedes what they get later.
void copy_peer(Caller& caller, Address to, int to_device, Address from, int from_device,
               std::size_t bytes) {
  require_device(caller, to_device);
  require_device(caller, from_device);
  Process& process = caller.process;
  const std::array task{copy_task(caller, to, from, bytes, device_to_device, 0)};
  if (bytes == 0) return;
  const auto is_involved = [&](int device) {
    return device == to_device || device == from_device || device == caller.device;
  };
  Ops before;
  for (const auto& [ticket, flight] : process.flights) {
    if (is_involved(flight.device)) before.push_back(flight.op);
  }
  const auto after = [&](const Task&) -> const Ops& { return before; };
  const Ops ops = issue(caller, task, after, false).ops;
  for (auto& [handle, stream] : process.streams) {
    if (is_involved(stream.device)) merge(stream.ops, ops);
  }
}

Task fill_task(Caller& caller, Address to, int value, std::size_t bytes, Handle stream) {
  current_device(caller);
  const Range range = caller.process.memory.checked(to, bytes, "destination");
  if (bytes > 0 && is_pageable(caller, to)) {
    refuse(cudaErrorInvalidValue, "the destination is in pageable host memory; use memset");
  }
  Task task = task_on(caller, stream, {}, range);
  task.fill = static_cast<std::byte>(value);
  return task;
}

void fill(Caller& caller, Address to, int value, std::size_t bytes) {
  run(caller, fill_task(caller, to, value, bytes, 0), !Memory::is_device_address(to));
}

void fill_async(Caller& caller, Address to, int value, std::size_t bytes, Handle stream) {
  run(caller, fill_task(caller, to, value, bytes, stream), false);
}

int device_for_ordered_memory(Caller& caller, Handle handle) {
  const Stream& stream = caller.process.streams.at(resolve_stream(caller, handle));
  if (stream.capture) throw Uncovered{"allocations as nodes of a graph"};
  return stream.device;
}

void allocate_async(Caller& caller, Pointer<Address> pointer, std::size_t bytes, Handle stream) {
  take_device_memory(caller, pointer, bytes, device_for_ordered_memory(caller, stream));
}

// To the engine this writes the memory, so every use of it must be ordered before.
void free_async(Caller& caller, Address address, Handle stream) {
  device_for_ordered_memory(caller, stream);
  if (address == 0) return;
  const Range range = allocation_to_free(caller, address, {Kind::device}).range;
  run(caller, task_on(caller, stream, {}, range), false);
  release_memory(caller.machine, caller.process, address);
}

// Advice only makes a real GPU faster.
void take_advice(Caller& caller, Address start, std::size_t bytes) {
  current_device(caller);
  caller.process.memory.checked(start, bytes, "range");
}

}  // namespace

void allocate_on_device(Caller& caller, Pointer<Address> pointer, std::size_t bytes) {
  const int device = current_device(caller);
  require_safe_for_captures(caller);
  take_device_memory(caller, pointer, bytes, device);
}

void free_on_device(Caller& caller, Address address) {
  current_device(caller);
  if (address == 0) return;
  free_when_idle(caller, allocation_to_free(caller, address, {Kind::device, Kind::managed}));
}

void release_memory(Machine& machine, Process& process, Address start) {
  const Allocation* allocation = process.memory.find(start);
  if (allocation != nullptr && allocation->kind == Kind::device) {
    bytes_in_use(machine, process, allocation->device) -= allocation->range.size();
  }
  process.memory.release(start);
}

void cover_memory(CallTable& table) {
  cover<allocate_on_device>(table, "cudaMalloc");
  cover<allocate_on_host<Kind::managed>>(table, "cudaMallocManaged");
  cover<allocate_on_host<Kind::pinned>>(table, "cudaMallocHost");
  cover<allocate_on_host<Kind::pinned>>(table, "cudaHostAlloc");
  cover<free_on_device>(table, "cudaFree");
  cover<allocate_async>(table, "cudaMallocAsync");
  cover<free_async>(table, "cudaFreeAsync");
  cover<free_pinned>(table, "cudaFreeHost");
  cover<register_host>(table, "cudaHostRegister");
  cover<unregister_host>(table, "cudaHostUnregister");
  cover<get_device_pointer>(table, "cudaHostGetDevicePointer");
  cover<get_memory_info>(table, "cudaMemGetInfo");
  cover<get_pointer_attributes>(table, "cudaPointerGetAttributes");
  for (const char* name :
       {"cudaMemAdvise", "cudaMemAdvise_v2", "cudaMemPrefetchAsync", "cudaMemPrefetchAsync_v2"}) {
    cover<take_advice>(table, name);
  }
  cover<copy>(table, "cudaMemcpy");
  cover<copy_async>(table, "cudaMemcpyAsync");
  cover<copy_peer>(table, "cudaMemcpyPeer");
  cover<copy_peer_async>(table, "cudaMemcpyPeerAsync");
  cover<fill>(table, "cudaMemset");
  cover<fill_async>(table, "cudaMemsetAsync");
}

}  // namespace rw::standin

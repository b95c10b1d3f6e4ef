// The calls that the stand-ins cover. Each is a function of the caller and the call's own arguments
// that returns success, unless it sets `result` or throws.
#pragma once

#include <unordered_map>

#include "standin/machine/machine.hpp"

namespace rw::standin {

/// An argument that points to a `T` in the caller's process.
template <class T>
struct Pointer {
  const Memory* memory;
  Address address;

  explicit operator bool() const { return address != 0; }
  Pointer operator+(std::size_t index) const { return {memory, address + index * sizeof(T)}; }

  [[nodiscard]] T get() const {
    T value{};
    memory->get(address, &value, sizeof value);
    return value;
  }
  void set(const T& value) const { memory->put(address, &value, sizeof value); }
};

struct Covered {
  void (*run)(Caller&, const Words&);
  int first_version;  // of NCCL
};

using CallTable = std::unordered_map<std::string_view, Covered>;

template <class T>
T argument(Caller& caller, std::uint64_t word) {
  if constexpr (std::is_integral_v<T>) {
    return static_cast<T>(word);
  } else {
    return {&caller.process.memory, word};
  }
}

template <class... Arguments>
void unpack(void (*function)(Caller&, Arguments...), Caller& caller, const Words& words) {
  [&]<std::size_t... index>(std::index_sequence<index...>) {
    function(caller, argument<Arguments>(caller, words[index])...);
  }
  (std::index_sequence_for<Arguments...>());
}

/// `function` may leave out trailing arguments that it has no use for.
template <auto function>
void cover(CallTable& table, std::string_view name, int first_version = 0) {
  table[name] = {[](Caller& caller, const Words& words) { unpack(function, caller, words); },
                 first_version};
}

void cover_devices(CallTable& table);
void cover_memory(CallTable& table);
void cover_streams(CallTable& table);
void cover_graphs(CallTable& table);
void cover_communicators(CallTable& table);
void cover_groups(CallTable& table);
void cover_operations(CallTable& table);

// ---- cuda_devices.cpp ----

/// The caller's current device. Starts the process's runtime, or throws why it cannot start.
int current_device(Caller& caller);
void require_device(Caller& caller, int device);

// ---- cuda_memory.cpp ----

void allocate_on_device(Caller& caller, Pointer<Address> pointer, std::size_t bytes);
void free_on_device(Caller& caller, Address address);
/// At once, whatever may be using it.
void release_memory(Machine& machine, Process& process, Address start);

// ---- cuda_streams.cpp ----

Handle make_stream(Caller& caller, int device, bool follows_default);
/// The stream that a handle stands for. The default ones are those of `device`.
Handle resolve_stream(Caller& caller, Handle handle, int device);
Handle resolve_stream(Caller& caller, Handle handle);

// ---- cuda_graphs.cpp ----

[[noreturn]] void ruin(Capture& capture, CudaResult result, const char* reason);
void end_capture(Process& process, const std::shared_ptr<Capture>& capture);
/// For a call that may synchronize, which the modes of captures under way may forbid.
void require_safe_for_captures(Caller& caller);

// ---- nccl_communicators.cpp ----

/// Refuses a handle that is not a live communicator.
Comm& comm_of(Caller& caller, Handle handle);
/// Also refuses one that has failed or is in progress.
Comm& ready_comm(Caller& caller, Handle handle);

// ---- nccl_groups.cpp ----

/// Carries out what the caller has gathered, unless a group is open.
void flush_group(Caller& caller);

// ---- gathering.cpp ----

/// The communicator has its clique or its error once every rank has arrived.
void arrive(Caller& caller, Arrival arrival);
/// For a communicator that is aborted before that.
void withdraw(Machine& machine, Comm& comm);
/// Why threads wait to make a communicator, given that no other rank will come.
std::vector<Finding> explain_gatherings(const Machine& machine);

}  // namespace rw::standin

#include "launch.hpp"

#include <algorithm>
#include <vector>

#include "refusals.hpp"

namespace rw::nccl_backend {
namespace {

using Groups = std::span<Group* const>;

/// Holds `calling` of groups that are in the order of their addresses.
class CallingLocks {
 public:
  explicit CallingLocks(Groups groups) : groups_(groups) {
    for (Group* group : groups_) group->calling.lock();
  }
  ~CallingLocks() {
    for (Group* group : groups_) group->calling.unlock();
  }
  CallingLocks(const CallingLocks&) = delete;
  CallingLocks& operator=(const CallingLocks&) = delete;

 private:
  Groups groups_;
};

// NCCL cannot exchange in place.
void stage_input(Call& call) {
  const rw_op& op = *call.op;
  const bool exchanges = op.kind == RW_OP_ALL_TO_ALL || op.kind == RW_OP_ALL_TO_ALL_V;
  if (!exchanges || op.input.data != op.output.data || op.input.count == 0) return;
  const std::uint64_t bytes = size_in_bytes(op.input);
  Scratch& scratch = call.group->scratch;
  void* copy = call.is_captured ? scratch.lasting(bytes) : scratch.for_batch(op.batch, bytes);
  check(cudaMemcpyAsync(copy, call.input, bytes, cudaMemcpyDefault, call.stream),
        "copying the input of an all_to_all in place");
  call.input = copy;
}

void prepare(Call& call) {
  call.is_captured = is_capturing(call.stream);
  if (!call.is_captured) call.group->flights.follow_last(call.stream);
  stage_input(call);
}

void hand_over_as_group(std::span<const Call> batch) {
  check(ncclGroupStart(), "starting a batch");
  try {
    // Some collectives are sends and recvs to NCCL, which pairs those in order. Ranks agree on the
    // order of collectives and on that of transfers, but not on how the two interleave.
    for (const bool transfers : {false, true}) {
      for (const Call& call : batch) {
        if (call.request != nullptr && is_transfer(*call.op) == transfers) hand_to_nccl(call);
      }
    }
  } catch (...) {
    ncclGroupEnd();
    throw;
  }
  check(ncclGroupEnd(), "starting a batch");
}

// Whether no later call of the batch can stand for this one, by following it on its stream.
bool ends_run(const Call& call, std::span<const Call> later) {
  const auto next = std::find_if(later.begin(), later.end(), [&](const Call& other) {
    return other.group == call.group && other.request != nullptr;
  });
  return next == later.end() || next->stream != call.stream;
}

void track(Call& call, bool is_last_of_run) {
  Flights& flights = call.group->flights;
  if (call.is_captured) {
    if (is_last_of_run) flights.add_captured(*call.op, call.stream);
    return;
  }
  flights.add(call.request, *call.op, call.stream, is_last_of_run);
  call.request = nullptr;
}

void launch_one(Call& call) {
  Group& group = *call.group;
  const DeviceScope scope(group.device);
  group.flights.make_room();
  const std::lock_guard lock(group.calling);
  if (group.aborting()) throw aborted();
  prepare(call);
  is_one_call(*call.op) ? hand_to_nccl(call) : hand_over_as_group({&call, 1});
  group.await_launch();
  track(call, true);
}

void launch_together(std::span<Call> batch, Groups groups) {
  for (Group* group : groups) {
    const DeviceScope scope(group->device);
    group->flights.make_room();
  }
  const CallingLocks locks(groups);
  for (const Group* group : groups) {
    if (group->aborting()) throw aborted();
  }
  for (Call& call : batch) {
    if (call.request == nullptr) continue;
    const DeviceScope scope(call.group->device);
    prepare(call);
  }
  hand_over_as_group(batch);
  for (Group* group : groups) group->await_launch();
  for (std::size_t i = 0; i < batch.size(); ++i) {
    Call& call = batch[i];
    if (call.request == nullptr) continue;
    const DeviceScope scope(call.group->device);
    if (!call.is_captured) call.group->flights.follow_last(call.stream);
    track(call, ends_run(call, batch.subspan(i + 1)));
  }
}

Groups groups_in(std::span<const Call> batch) {
  thread_local std::vector<Group*> groups;
  groups.clear();
  for (const Call& call : batch) {
    const auto place = std::lower_bound(groups.begin(), groups.end(), call.group, std::less<>());
    if (place == groups.end() || *place != call.group) groups.insert(place, call.group);
  }
  return groups;
}

// NCCL may be launching some of the calls even now, so their buffers are free only once it stops.
[[gnu::cold]] void abandon(std::span<Call> batch, const Error& cause) {
  const Groups groups = groups_in(batch);
  for (Group* group : groups) group->fail(cause);
  for (Group* group : groups) group->await_end();
  for (Group* group : groups) group->flights.land_all();
  for (Call& call : batch) {
    if (call.request == nullptr) continue;
    services->complete(std::exchange(call.request, nullptr), aborted().for_core());
  }
}

}  // namespace

void launch(std::span<Call> batch) noexcept {
  try {
    refuse_unpaired_self_transfers(batch);
    if (batch.size() != 1) {
      launch_together(batch, groups_in(batch));
    } else if (batch[0].request != nullptr) {
      launch_one(batch[0]);
    }
  } catch (...) {
    abandon(batch, current_error());
  }
  // What is left went into a graph, where the host has nothing to wait for.
  for (const Call& call : batch) {
    if (call.request != nullptr) services->complete(call.request, nullptr);
  }
}

}  // namespace rw::nccl_backend

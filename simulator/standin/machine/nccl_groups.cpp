// Every call is made as a group, if only of one.
#include "standin/machine/calls.hpp"
#include "standin/machine/work.hpp"

namespace rw::standin {
namespace {

// A blocking call that fails leaves the program no communicator to abort.
void forget(Caller& caller, const std::vector<Arrival>& arrivals) {
  const Handle none = 0;
  for (const Arrival& arrival : arrivals) {
    caller.process.comms.erase(arrival.comm->handle);
    caller.process.memory.put(arrival.handle_at, &none, sizeof none);
  }
}

void connect(Caller& caller, const std::vector<Arrival>& arrivals, bool blocks) {
  for (const Arrival& arrival : arrivals) arrive(caller, arrival);
  if (!blocks) return;
  caller.is_ready = [arrivals] {
    return std::ranges::none_of(arrivals,
                                [](const Arrival& one) { return one.comm->is_gathering; });
  };
  caller.then = [&caller, arrivals] {
    for (const Arrival& arrival : arrivals) {
      if (!arrival.comm->error) continue;
      forget(caller, arrivals);
      throw Refusal(*arrival.comm->error);
    }
  };
}

void require_one_capture_each(Caller& caller, const std::vector<Task>& tasks) {
  std::map<const Comm*, const Capture*> captures;
  for (const Task& task : tasks) {
    const Capture* capture =
        caller.process.streams.at(resolve_stream(caller, task.stream)).capture.get();
    if (captures.try_emplace(task.comm.get(), capture).first->second == capture) continue;
    refuse(ncclInvalidUsage, "a communicator's streams in a group must share one capture, or none");
  }
}

// What a group names may have been freed since its call.
void require_still_valid(Caller& caller, const std::vector<Task>& tasks) {
  for (const Task& task : tasks) {
    comm_of(caller, task.comm->handle);
    for (const Range range : {task.memory.input, task.memory.output}) {
      caller.process.memory.checked(range.begin, range.size(), "buffer of a call in the group");
    }
  }
}

// It has got this far only as NCCL had no need to connect.
void warn_of_ungrouped_calls(Caller& caller, const std::vector<Task>& tasks) {
  const std::uint64_t launch = caller.machine.new_number();
  for (const Task& task : tasks) {
    if (is_transfer(task.call.kind)) continue;
    std::vector<Clique::Seat>& seats = task.comm->clique->seats;
    Clique::Seat& own = seats[static_cast<std::size_t>(task.comm->rank)];
    own = {false, own.collectives + 1, caller.number, launch};
    const auto came_apart = [&](const Clique::Seat& other) {
      return other.collectives == own.collectives && other.caller == own.caller &&
             other.launch != launch;
    };
    if (std::ranges::none_of(seats, came_apart)) continue;
    Finding finding = make_finding(
        FindingKind::deadlock,
        fmt::format("one thread calls {} for several ranks, outside a group", task.call.name()),
        {row(caller.process.device(task.device).rank, task.call)});
    finding.severity = Severity::warning;
    finding.notes.emplace_back(
        "NCCL may block in any such call until the others are made, as it does when a new size "
        "needs new connections");
    finding.help = "put the calls for all the devices between ncclGroupStart and ncclGroupEnd";
    caller.machine.complain(caller, std::move(finding));
  }
}

void communicate(Caller& caller, OpenGroup& group, bool blocks) {
  require_still_valid(caller, group.tasks);
  require_one_capture_each(caller, group.tasks);
  if (blocks) warn_of_ungrouped_calls(caller, group.tasks);
  enqueue(caller, std::move(group.tasks), blocks);
  caller.then = [comms = std::move(group.comms)] {
    for (const CommPtr& comm : comms) {
      if (comm->is_aborted) throw Refusal(ncclInvalidUsage, "the communicator was aborted");
    }
  };
}

void start_group(Caller& caller) { ++caller.group.depth; }

void end_group(Caller& caller) {
  if (caller.group.depth == 0) refuse(ncclInvalidUsage, "no group is open in this thread");
  --caller.group.depth;
  flush_group(caller);
}

}  // namespace

void flush_group(Caller& caller) {
  if (caller.group.depth > 0) return;
  OpenGroup group = std::exchange(caller.group, {});
  if (group.error) {
    forget(caller, group.arrivals);
    throw Refusal(group.error->for_nccl(), group.error->reason);
  }
  if (group.comms.empty()) return;
  const bool blocks = group.comms.front()->is_blocking;
  for (const CommPtr& comm : group.comms) {
    if (comm->is_blocking == blocks) continue;
    refuse(ncclInvalidArgument, "blocking and non-blocking communicators cannot share a group");
  }
  if (!group.arrivals.empty() && !group.tasks.empty()) {
    refuse(ncclInvalidUsage, "a group cannot both make communicators and communicate");
  }
  for (const CommPtr& comm : group.comms) comm->is_in_progress = !blocks;
  for (const Arrival& arrival : group.arrivals) arrival.comm->is_in_progress = !blocks;
  if (!blocks) caller.result = ncclInProgress;
  if (group.tasks.empty()) return connect(caller, group.arrivals, blocks);
  communicate(caller, group, blocks);
}

void cover_groups(CallTable& table) {
  cover<start_group>(table, "ncclGroupStart");
  cover<end_group>(table, "ncclGroupEnd");
}

}  // namespace rw::standin

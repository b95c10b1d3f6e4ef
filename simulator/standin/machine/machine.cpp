// A call's way from its arrival to its result.
#include "standin/machine/machine.hpp"

#include "standin/machine/calls.hpp"

namespace rw::standin {
namespace {

using State = sim::Thread::State;

const CallTable& covered_calls() {
  static const CallTable table = [] {
    CallTable made;
    for (const auto add : {cover_devices, cover_memory, cover_streams, cover_graphs,
                           cover_communicators, cover_groups, cover_operations}) {
      add(made);
    }
    return made;
  }();
  return table;
}

void take_environment(Process& process, const Invocation& invocation) {
  if (!invocation.environment.empty()) process.environment.clear();
  for (const std::string_view entry : invocation.environment) {
    const std::size_t equals = std::min(entry.find('='), entry.size() - 1);
    process.environment.emplace(entry.substr(0, equals), entry.substr(equals + 1));
  }
}

bool launches_kernel(std::string_view name) {
  return name.find("Kernel") != name.npos || name.find("CallConfiguration") != name.npos;
}

void dispatch(Caller& caller, const Words& words) {
  const auto found = covered_calls().find(caller.call);
  if (found == covered_calls().end()) {
    throw Uncovered{launches_kernel(caller.call) ? "the program's own kernels" : caller.call};
  }
  if (found->second.first_version > caller.machine.setup.nccl_version) {
    throw Uncovered{fmt::format(
        "{} as the version in RANKWISE_STANDIN_NCCL_VERSION, which lacks it", caller.call)};
  }
  found->second.run(caller, words);
}

bool can_go_on(const Caller& caller) {
  return caller.is_in_call && !caller.is_stopped && caller.engine.state == State::running &&
         (!caller.is_ready || caller.is_ready());
}

}  // namespace

int rank_of(const Caller& caller) {
  const Process& process = caller.process;
  const auto device =
      static_cast<std::size_t>(caller.subject ? caller.subject->device : caller.device);
  return device < process.devices.size() ? process.devices[device].rank : process.engine.first_rank;
}

void add_last_seen(const Process& process, std::string_view state,
                   std::vector<Finding::Call>& rows) {
  for (const Device& device : process.devices) {
    if (!device.has_rank) continue;
    rows.push_back(
        row(device.rank, state, device.last_site, fmt::format("after this {}", device.last_call)));
  }
}

Machine::Machine(const sim::Options& options, const Setup& pretence)
    : setup(pretence), engine(options, {}) {}

Process& Machine::add_process(int pid, int parent, const Invocation& hello) {
  const bool inherits_cuda = std::ranges::any_of(processes, [&](const Process& other) {
    return other.pid == parent && (other.uses_cuda || other.inherits_cuda);
  });
  Process& process = processes.emplace_back(pid, engine.add_process(0));
  process.inherits_cuda = inherits_cuda;
  take_environment(process, hello);
  const auto number_in = [&](const char* name) {
    return static_cast<int>(
        std::clamp<std::int64_t>(parse_integer(process.variable(name)).value_or(0), 0, 1 << 16));
  };
  process.engine.node = number_in("GROUP_RANK");
  for (const char* name : {"RANK", "PMI_RANK", "PMIX_RANK"}) {
    if (!process.environment.contains(name)) continue;
    process.engine.first_rank = number_in(name);
    process.is_numbered = true;
    process.uses_mpi = name != std::string_view("RANK");
  }
  return process;
}

void Machine::end_process(Process& process, const std::string& failure) {
  if (std::exchange(process.has_ended, true)) return;
  for (const auto& [handle, comm] : process.comms) {
    if (comm->clique) comm->clique->seats[static_cast<std::size_t>(comm->rank)].is_gone = true;
  }
  for (int device = 0; device < std::ssize(process.devices); ++device) {
    for (const Address start : process.memory.allocations_on(device)) {
      release_memory(*this, process, start);
    }
  }
  process.flights.clear();
  engine.end_process(process.engine.index, failure);
  settle();
}

Caller& Machine::add_caller(Process& process, int thread_id) {
  const std::uint64_t number = new_number();
  sim::Thread& thread = engine.add_thread(process.engine.index, number);
  thread.clock = process.engine.clock;
  return callers.emplace_back(Caller{*this, process, thread, number, thread_id});
}

void Machine::remove_caller(Caller& caller) {
  if (!caller.is_in_call && !caller.group.tasks.empty()) {
    std::vector<Finding::Call> rows;
    for (const Task& task : caller.group.tasks) {
      rows.push_back(row(caller.process.device(task.device).rank, task.call));
    }
    // Late, since a failure of the process may be why.
    engine.record(make_finding(FindingKind::never_waited,
                               "a thread ends with a group still open, whose calls never start",
                               std::move(rows)),
                  sim::Ledger::end_of_time - 1);
  }
  engine.remove_thread(caller.engine);
  callers.remove_if([&](const Caller& other) { return &other == &caller; });
}

void Machine::invoke(Caller& caller, const Invocation& invocation) {
  std::string_view name = invocation.name;
  caller.defaults_to_own_stream = name.ends_with("_ptsz") || name.ends_with("_ptds");
  if (caller.defaults_to_own_stream) name.remove_suffix(5);
  caller.is_in_call = true;
  caller.call = intern(name);
  caller.site = invocation.site;
  caller.device = invocation.device;
  caller.capture_mode = invocation.capture_mode;
  caller.subject = nullptr;
  caller.result = 0;
  lacks_lines = lacks_lines || (caller.site.file == nullptr && name.starts_with("nccl"));
  take_environment(caller.process, invocation);
  run(caller, [&] { dispatch(caller, invocation.words); });
  settle();
}

void Machine::cut_short(Caller& caller) {
  caller.engine.state = State::running;
  caller.engine.awaited.clear();
  caller.is_ready = nullptr;
  caller.then = nullptr;
  caller.asking_since.reset();
  caller.is_in_call = false;
}

void Machine::run(Caller& caller, const std::function<void()>& step) {
  try {
    step();
  } catch (const Refusal& refusal) {
    on_refusal(caller, refusal);
  } catch (const Uncovered& uncovered) {
    obstruct(caller, "the stand-in cannot run " + uncovered.what);
  } catch (const std::bad_alloc&) {
    obstruct(caller, "this machine has too little memory to hold the devices' data");
  } catch (const Failure& failure) {
    obstruct(caller, failure.what());
  }
}

void Machine::on_refusal(Caller& caller, const Refusal& refusal) {
  Process& process = caller.process;
  caller.then = nullptr;
  caller.is_ready = nullptr;
  if (std::string_view(caller.call).starts_with("nccl")) {
    caller.result = refusal.for_nccl();
    process.last_nccl_error = refusal.reason;
    if (caller.group.depth > 0 && !caller.group.error) caller.group.error = refusal;
  } else {
    caller.result = caller.last_cuda_error = refusal.code;
  }
  process.last_refusal =
      fmt::format("{} at {} had failed: {}", caller.call, describe(caller.site), refusal.reason);
  if (!refusal.kind) return;
  complain(caller, make_finding(*refusal.kind,
                                fmt::format("{} is refused: {}", caller.call, refusal.reason),
                                {row(rank_of(caller), caller.call, caller.site)}));
}

void Machine::obstruct(Caller& caller, const std::string& reason) {
  caller.is_stopped = true;
  obstacles.emplace(rank_of(caller),
                    caller.site.file == nullptr ? reason : describe(caller.site) + ": " + reason);
}

void Machine::ask(Caller& caller, sim::Request&& request) {
  engine.handle(caller.engine, std::move(request));
  land_deliveries();
}

void Machine::complain(Caller& caller, Finding finding) {
  if (engine.record(std::move(finding), caller.engine.clock + 1)) caller.is_stopped = true;
}

void Machine::land_deliveries() {
  while (engine.next_woken() != nullptr) {
  }
  // In the order of issue, whichever threads they went to.
  std::map<std::uint64_t, std::pair<sim::Delivery, Caller*>> deliveries;
  for (Caller& caller : callers) {
    for (const sim::Delivery& delivery : caller.engine.reply.deliveries) {
      deliveries.emplace(delivery.ticket, std::pair(delivery, &caller));
    }
    caller.engine.reply.deliveries.clear();
  }
  for (const auto& [ticket, given] : deliveries) land(given.first, *given.second);
}

void Machine::land(const sim::Delivery& delivery, Caller& waiter) {
  Process& process = waiter.process;
  const auto flight = process.flights.extract(delivery.ticket);
  if (!flight) return;
  const sim::Op& op = *flight.mapped().op;
  const sim::SharedPayload& input = flight.mapped().comm ? flight.mapped().input : delivery.output;
  if (flight.mapped().watches_input && input && !process.memory.holds(op.memory.input, *input)) {
    complain(waiter, make_finding(FindingKind::write_in_flight,
                                  fmt::format("the source of {} was changed before its stream was "
                                              "synchronized",
                                              op.call.name()),
                                  {row(op.world_rank, op.call)}));
  }
  if (!delivery.output) return;
  for (const Range written : op.memory.written) {
    process.memory.write(written, *delivery.output, written.begin - op.memory.output.begin);
  }
}

// An aborted kernel still waits for what is ahead of it on its stream.
bool Machine::abandon_aborted() {
  for (const Caller& caller : callers) {
    if (!caller.is_in_call || !caller.subject || !caller.subject->is_aborted) continue;
    for (const auto& [ticket, flight] : caller.process.flights) {
      if (flight.comm == caller.subject && engine.abandon(*flight.op)) return true;
    }
  }
  return false;
}

void Machine::settle() {
  for (bool has_moved = true; has_moved;) {
    has_moved = abandon_aborted();
    land_deliveries();
    for (Caller& caller : callers) {
      if (!can_go_on(caller)) continue;
      caller.is_ready = nullptr;
      caller.asking_since.reset();
      caller.is_in_call = bool(caller.then);
      if (!caller.then) continue;
      run(caller, std::exchange(caller.then, nullptr));
      has_moved = true;
    }
  }
}

}  // namespace rw::standin

#include "standin/machine/work.hpp"

#include "standin/machine/calls.hpp"

namespace rw::standin {
namespace {

sim::Group& copier_of(Caller& caller, Device& device) {
  if (device.copier == nullptr) {
    const std::array member{&caller.process.engine};
    device.copier = &caller.machine.engine.add_group(
        {caller.machine.new_number(), "world", 1, {device.rank}}, member);
  }
  return *device.copier;
}

sim::SharedPayload input_of(Process& process, const Task& task) {
  if (task.fill) {
    auto payload = sim::make_payload();
    payload->bytes.resize(task.memory.output.size());
    std::memset(payload->bytes.data(), std::to_integer<int>(*task.fill), payload->bytes.size());
    return payload;
  }
  const Range input = task.memory.input;
  return input.empty() ? nullptr : process.memory.read(input, process.device(task.device).rank);
}

sim::Submission submission_for(Caller& caller, const Task& task, std::uint64_t batch) {
  sim::Submission submission;
  if (task.comm) {
    submission.member = {task.comm->clique->group, task.comm->rank};
  } else {
    sim::Group& copier = copier_of(caller, caller.process.device(task.device));
    copier.member(0).queue.clear();  // only their streams order copies
    submission.member = {copier.identity.id, 0};
  }
  submission.ticket = caller.machine.new_number();
  submission.batch = batch;
  submission.stream = submission.ticket;
  submission.call = task.call;
  submission.memory = task.memory;
  submission.input = input_of(caller.process, task);
  if (task.is_staged) submission.memory.input = {};
  return submission;
}

bool is_settled_host_memory(const Process& process, Range range) {
  const auto writes_it = [&](const auto& entry) { return entry.second.op->memory.writes(range); };
  return !range.empty() && !Memory::is_device_address(range.begin) &&
         std::ranges::none_of(process.flights, writes_it);
}

void capture(Caller& caller, std::vector<Task> tasks) {
  std::set<Stream*> streams;
  for (const Task& task : tasks) streams.insert(&caller.process.streams.at(task.stream));
  Capture& capture = *(*streams.begin())->capture;
  if (capture.is_ruined) {
    throw Refusal(cudaErrorStreamCaptureInvalidated, "an earlier error has ruined the capture");
  }
  Node& node = capture.graph.emplace_back(Node{std::move(tasks), {}});
  for (Stream* stream : streams) {
    node.after.merge(stream->nodes);
    stream->nodes = {capture.graph.size() - 1};
  }
}

// NCCL launches a communicator's share of a group as one kernel, which waits for all the streams
// that it was given and holds them all.
void launch(Caller& caller, std::span<const Task> tasks, bool blocks) {
  std::map<const Comm*, Ops> before;
  for (const Task& task : tasks) merge(before[task.comm.get()], ahead_of(caller, task.stream));
  const auto after = [&](const Task& task) -> const Ops& { return before[task.comm.get()]; };
  const Issued issued = issue(caller, tasks, after, blocks);

  std::map<const Comm*, Ops> kernels;
  std::map<Handle, std::set<const Comm*>> users;
  for (std::size_t i = 0; i < issued.ops.size(); ++i) {
    kernels[tasks[i].comm.get()].push_back(issued.ops[i]);
    users[tasks[i].stream].insert(tasks[i].comm.get());
  }
  for (const auto& [stream, comms] : users) {
    Ops& ops = caller.process.streams.at(stream).ops;
    ops.clear();
    for (const Comm* comm : comms) ops.append(kernels[comm].begin(), kernels[comm].end());
  }
  if (blocks) return;
  for (const sim::OpPtr& op : issued.contacts) {
    caller.process.flights.at(op->ticket).comm->contacts.push_back(op);
  }
}

}  // namespace

void merge(Ops& into, const Ops& more) {
  into.erase_if([](const sim::OpPtr& op) { return op->delivered; });
  const auto known = static_cast<std::ptrdiff_t>(into.size());
  for (const sim::OpPtr& op : more) {
    if (op->delivered || std::count(into.begin(), into.begin() + known, op) > 0) continue;
    into.push_back(op);
  }
}

Ops ahead_of(Caller& caller, Handle stream) {
  Process& process = caller.process;
  const Stream& own = process.streams.at(stream);
  const Device& device = process.device(own.device);
  Ops ops = own.ops;
  if (stream != device.default_stream) {
    if (own.follows_default) merge(ops, process.streams.at(device.default_stream).ops);
    return ops;
  }
  merge(ops, device.of_destroyed_streams);
  for (const auto& [handle, other] : process.streams) {
    if (other.device != own.device || !other.follows_default) continue;
    if (other.capture) {
      ruin(*other.capture, cudaErrorStreamCaptureImplicit,
           "the default stream would wait for a stream that is being captured");
    }
    merge(ops, other.ops);
  }
  return ops;
}

Issued issue(Caller& caller, std::span<const Task> tasks,
             const std::function<const Ops&(const Task&)>& after, bool blocks) {
  Process& process = caller.process;
  sim::Process& in_engine = process.engine;
  const std::uint64_t batch = caller.machine.new_number();
  sim::Issue request;
  std::vector<std::uint64_t> tickets;
  std::vector<sim::SharedPayload> inputs;
  for (const Task& task : tasks) {
    request.submissions.push_back(submission_for(caller, task, batch));
    tickets.push_back(request.submissions.back().ticket);
    in_engine.streams[tickets.back()] = after(task);
    const bool is_watched = task.comm && is_settled_host_memory(process, task.memory.input);
    inputs.push_back(is_watched ? request.submissions.back().input : nullptr);
  }
  caller.machine.engine.handle(caller.engine, std::move(request));

  Issued issued;
  const auto streams = std::exchange(in_engine.streams, {});
  for (const Task& task : tasks) {
    if (task.comm) task.comm->work.clear();
  }
  if (caller.engine.state == sim::Thread::State::halted) {
    caller.machine.land_deliveries();
    return issued;
  }
  for (std::size_t i = 0; i < tasks.size(); ++i) {
    const Task& task = tasks[i];
    const sim::OpPtr& op = issued.ops.emplace_back(streams.at(tickets[i]).back());
    const Range input = op->memory.input;
    const bool reads_host = !task.comm && !input.empty() && !Memory::is_device_address(input.begin);
    process.flights.emplace(tickets[i],
                            Flight{op, task.device, task.comm, reads_host || inputs[i], inputs[i]});
    if (!task.comm) continue;
    task.comm->work.push_back(op);
    process.device(task.device).last_call = task.call.name();
    process.device(task.device).last_site = task.call.site;
  }
  if (!blocks) {
    issued.contacts = std::exchange(caller.engine.awaited, {});
    caller.engine.state = sim::Thread::State::running;
  }
  caller.machine.land_deliveries();
  return issued;
}

void enqueue(Caller& caller, std::vector<Task> tasks, bool blocks) {
  std::map<const Capture*, std::vector<Task>> by_capture;
  for (Task& task : tasks) {
    by_capture[caller.process.streams.at(task.stream).capture.get()].push_back(std::move(task));
  }
  for (auto& [graph, share] : by_capture) {
    if (graph != nullptr) capture(caller, std::move(share));
  }
  if (by_capture.contains(nullptr)) launch(caller, by_capture[nullptr], blocks);
}

void await(Caller& caller, const Ops& ops, std::function<void()> then) {
  if (caller.engine.state == sim::Thread::State::halted) return;
  caller.then = std::move(then);
  if (ops.empty()) return;
  constexpr std::uintptr_t scratch = 1;
  caller.process.engine.streams[scratch] = ops;
  caller.machine.ask(caller, sim::Synchronize{{}, scratch});
  caller.process.engine.streams.clear();
}

void ask_after(Caller& caller, const Ops& ops, int not_yet) {
  caller.result = not_yet;
  caller.asking_since = std::chrono::steady_clock::now();
  await(caller, ops, [&caller] { caller.result = 0; });
}

Ops work_on_device(const Process& process, int device) {
  Ops ops;
  for (const auto& [ticket, flight] : process.flights) {
    if (flight.device == device) ops.push_back(flight.op);
  }
  return ops;
}

}  // namespace rw::standin

// Capturing streams in graphs, and launching those.
#include "standin/machine/calls.hpp"
#include "standin/machine/work.hpp"

namespace rw::standin {
namespace {

using Graphs = std::map<Handle, std::shared_ptr<const Graph>>;

enum CaptureStatus : int { not_captured, captured, ruined };

const std::shared_ptr<const Graph>& graph_in(const Graphs& graphs, Handle handle) {
  const auto found = graphs.find(handle);
  if (found != graphs.end()) return found->second;
  refuse(cudaErrorInvalidValue, "the graph was never made, or has been destroyed");
}

void begin_capture(Caller& caller, Handle given, int mode) {
  Process& process = caller.process;
  const Handle handle = resolve_stream(caller, given);
  Stream& stream = process.streams.at(handle);
  if (mode < capture_global || mode > capture_relaxed) {
    refuse(cudaErrorInvalidValue, "{} is no mode of capture", mode);
  }
  if (handle == process.device(stream.device).default_stream) {
    refuse(cudaErrorStreamCaptureUnsupported, "the default stream cannot be captured");
  }
  if (stream.capture) refuse(cudaErrorIllegalState, "the stream is being captured already");
  stream.capture = process.captures.emplace_back(std::make_shared<Capture>(
      Capture{{}, caller.machine.new_handle(), handle, caller.number, mode}));
}

bool has_joined_everything(const Graph& graph, std::set<std::size_t> reached) {
  for (std::size_t index = graph.size(); index-- > 0;) {
    if (!reached.contains(index)) return false;
    reached.insert(graph[index].after.begin(), graph[index].after.end());
  }
  return true;
}

void finish_capture(Caller& caller, Handle given, Pointer<Handle> graph) {
  const Handle handle = resolve_stream(caller, given);
  const Stream& stream = caller.process.streams.at(handle);
  const std::shared_ptr<Capture> capture = stream.capture;
  if (!capture) refuse(cudaErrorIllegalState, "the stream is not being captured");
  if (capture->origin != handle) {
    ruin(*capture, cudaErrorStreamCaptureUnmatched, "the capture began on another stream");
  }
  if (capture->mode != capture_relaxed && capture->caller != caller.number) {
    ruin(*capture, cudaErrorStreamCaptureWrongThread, "the capture began in another thread");
  }
  const bool is_joined = has_joined_everything(capture->graph, stream.nodes);
  end_capture(caller.process, capture);
  graph.set(0);
  if (capture->is_ruined) {
    throw Refusal(cudaErrorStreamCaptureInvalidated, "an earlier error has ruined the capture");
  }
  if (!is_joined) {
    refuse(cudaErrorStreamCaptureUnjoined,
           "another stream has captured work that this one does not wait for");
  }
  caller.process.graphs.emplace(capture->id, std::make_shared<Graph>(std::move(capture->graph)));
  graph.set(capture->id);
}

void get_capture_status(Caller& caller, Handle given, Pointer<int> status) {
  const Stream& stream = caller.process.streams.at(resolve_stream(caller, given));
  if (!stream.capture) return status.set(not_captured);
  status.set(stream.capture->is_ruined ? ruined : captured);
}

void instantiate(Caller& caller, Pointer<Handle> runnable, Handle graph) {
  const Handle handle = caller.machine.new_handle();
  caller.process.runnable_graphs.emplace(handle, graph_in(caller.process.graphs, graph));
  runnable.set(handle);
}

template <Graphs Process::*graphs>
void destroy(Caller& caller, Handle handle) {
  graph_in(caller.process.*graphs, handle);
  (caller.process.*graphs).erase(handle);
}

void upload(Caller& caller, Handle handle) { graph_in(caller.process.runnable_graphs, handle); }

void require_still_valid(Process& process, const Task& task) {
  if (task.comm && !process.comms.contains(task.comm->handle)) {
    refuse(cudaErrorInvalidValue, "the communicator of the graph's {} at {} has been destroyed",
           task.call.name(), describe(task.call.site));
  }
  for (const Range range : {task.memory.input, task.memory.output}) {
    process.memory.checked(range.begin, range.size(), "buffer of a captured call");
  }
}

void launch(Caller& caller, Handle runnable, Handle given) {
  const Graph& graph = *graph_in(caller.process.runnable_graphs, runnable);
  const Handle handle = resolve_stream(caller, given);
  Stream& stream = caller.process.streams.at(handle);
  if (stream.capture) throw Uncovered{"the launch of a graph inside a capture"};
  for (const Node& node : graph) {
    for (const Task& task : node.tasks) require_still_valid(caller.process, task);
  }
  const Ops start = ahead_of(caller, handle);
  std::vector<Ops> done;
  std::set<std::size_t> last;
  for (const Node& node : graph) {
    Ops before = node.after.empty() ? start : Ops();
    for (const std::size_t earlier : node.after) {
      merge(before, done[earlier]);
      last.erase(earlier);
    }
    last.insert(done.size());
    const auto after = [&](const Task&) -> const Ops& { return before; };
    done.push_back(issue(caller, node.tasks, after, false).ops);
    if (done.back().empty()) return;  // an error has stopped the caller
  }
  if (!last.empty()) stream.ops.clear();
  for (const std::size_t index : last) merge(stream.ops, done[index]);
}

}  // namespace

void ruin(Capture& capture, CudaResult result, const char* reason) {
  capture.is_ruined = true;
  refuse(result, "{}", reason);
}

void end_capture(Process& process, const std::shared_ptr<Capture>& capture) {
  capture->has_ended = true;
  for (auto& [handle, stream] : process.streams) {
    if (stream.capture != capture) continue;
    stream.capture = nullptr;
    stream.nodes.clear();
  }
  std::erase(process.captures, capture);
}

void require_safe_for_captures(Caller& caller) {
  if (caller.capture_mode == capture_relaxed) return;
  for (const std::shared_ptr<Capture>& capture : caller.process.captures) {
    const bool forbids =
        capture->caller == caller.number
            ? capture->mode != capture_relaxed
            : capture->mode == capture_global && caller.capture_mode == capture_global;
    if (!forbids) continue;
    ruin(*capture, cudaErrorStreamCaptureUnsupported,
         "a stream is being captured, in a mode that forbids this call");
  }
}

void cover_graphs(CallTable& table) {
  cover<begin_capture>(table, "cudaStreamBeginCapture");
  cover<finish_capture>(table, "cudaStreamEndCapture");
  cover<get_capture_status>(table, "cudaStreamIsCapturing");
  cover<instantiate>(table, "cudaGraphInstantiate");
  cover<instantiate>(table, "cudaGraphInstantiateWithFlags");
  cover<upload>(table, "cudaGraphUpload");
  cover<launch>(table, "cudaGraphLaunch");
  cover<destroy<&Process::graphs>>(table, "cudaGraphDestroy");
  cover<destroy<&Process::runnable_graphs>>(table, "cudaGraphExecDestroy");
}

}  // namespace rw::standin

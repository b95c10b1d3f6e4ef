// Streams and events.
#include "standin/machine/calls.hpp"
#include "standin/machine/work.hpp"

namespace rw::standin {
namespace {

constexpr Handle legacy_stream = 1;
constexpr Handle per_thread_stream = 2;
constexpr unsigned non_blocking_flag = 1;
constexpr unsigned untimed_flag = 2;
constexpr int highest_priority = -5;

Stream& stream_of(Caller& caller, Handle handle) {
  return caller.process.streams.at(resolve_stream(caller, handle));
}

Event& event_of(Caller& caller, Handle handle) {
  current_device(caller);
  const auto found = caller.process.events.find(handle);
  if (found != caller.process.events.end()) return found->second;
  refuse(cudaErrorInvalidResourceHandle, "the event was never created, or has been destroyed");
}

void create_stream_with_priority(Caller& caller, Pointer<Handle> stream, unsigned flags,
                                 int priority) {
  if (flags > non_blocking_flag) refuse(cudaErrorInvalidValue, "{} is no stream flag", flags);
  const Handle handle = make_stream(caller, current_device(caller), flags != non_blocking_flag);
  caller.process.streams.at(handle).priority = std::clamp(priority, highest_priority, 0);
  stream.set(handle);
}

void create_stream_with_flags(Caller& caller, Pointer<Handle> stream, unsigned flags) {
  create_stream_with_priority(caller, stream, flags, 0);
}

void create_stream(Caller& caller, Pointer<Handle> stream) {
  create_stream_with_flags(caller, stream, 0);
}

void destroy_stream(Caller& caller, Handle handle) {
  const Stream& stream = stream_of(caller, handle);
  if (handle <= per_thread_stream) {
    throw Refusal(cudaErrorInvalidResourceHandle, "a default stream cannot be destroyed");
  }
  if (stream.capture && stream.capture->origin == handle) {
    end_capture(caller.process, std::shared_ptr(stream.capture));
  }
  if (stream.follows_default) {
    merge(caller.process.device(stream.device).of_destroyed_streams, stream.ops);
  }
  caller.process.streams.erase(handle);
}

void get_stream_flags(Caller& caller, Handle handle, Pointer<unsigned> flags) {
  flags.set(stream_of(caller, handle).follows_default ? 0 : non_blocking_flag);
}

void get_stream_priority(Caller& caller, Handle handle, Pointer<int> priority) {
  priority.set(stream_of(caller, handle).priority);
}

void get_stream_device(Caller& caller, Handle handle, Pointer<int> device) {
  device.set(stream_of(caller, handle).device);
}

void get_priority_range(Caller& caller, Pointer<int> lowest, Pointer<int> highest) {
  current_device(caller);
  if (lowest) lowest.set(0);
  if (highest) highest.set(highest_priority);
}

Ops work_on_stream(Caller& caller, Handle given) {
  const Handle handle = resolve_stream(caller, given);
  const Stream& stream = caller.process.streams.at(handle);
  if (stream.capture) {
    ruin(*stream.capture, cudaErrorStreamCaptureUnsupported, "the stream is being captured");
  }
  require_safe_for_captures(caller);
  const bool is_default = handle == caller.process.device(stream.device).default_stream;
  return is_default ? ahead_of(caller, handle) : stream.ops;
}

void warn_of_unlaunched_work(Caller& caller, const Ops& ops) {
  for (const sim::OpPtr& op : ops) {
    const auto flight = caller.process.flights.find(op->ticket);
    const Comm* comm = flight == caller.process.flights.end() ? nullptr : flight->second.comm.get();
    if (comm == nullptr || !comm->is_in_progress || comm->is_finalized) continue;
    Finding finding = make_finding(
        FindingKind::read_before_wait,
        fmt::format("{} may not be on its stream yet, as its communicator is still in progress",
                    op->call.name()),
        {row(op->world_rank, caller.call, caller.site), row(op->world_rank, op->call)});
    finding.severity = Severity::warning;
    return caller.machine.complain(caller, std::move(finding));
  }
}

void synchronize_stream(Caller& caller, Handle handle) {
  const Ops ops = work_on_stream(caller, handle);
  warn_of_unlaunched_work(caller, ops);
  await(caller, ops);
}

void query_stream(Caller& caller, Handle handle) {
  ask_after(caller, work_on_stream(caller, handle), cudaErrorNotReady);
}

void create_event_with_flags(Caller& caller, Pointer<Handle> event, unsigned flags) {
  constexpr unsigned all_flags = 7;
  if (flags > all_flags) refuse(cudaErrorInvalidValue, "{} is no event flag", flags);
  Event made;
  made.device = current_device(caller);
  made.is_timed = (flags & untimed_flag) == 0;
  const Handle handle = caller.machine.new_handle();
  event.set(handle);
  caller.process.events.emplace(handle, std::move(made));
}

void create_event(Caller& caller, Pointer<Handle> event) {
  create_event_with_flags(caller, event, 0);
}

void destroy_event(Caller& caller, Handle handle) {
  event_of(caller, handle);
  caller.process.events.erase(handle);
}

void record_event(Caller& caller, Handle event_handle, Handle stream_handle) {
  Event& event = event_of(caller, event_handle);
  const Handle handle = resolve_stream(caller, stream_handle);
  Stream& stream = caller.process.streams.at(handle);
  if (event.device != stream.device) {
    throw Refusal(
        cudaErrorInvalidResourceHandle,
        fmt::format("the event is of device {} and the stream of {}", event.device, stream.device),
        FindingKind::device_mismatch);
  }
  if (!stream.capture) stream.ops = ahead_of(caller, handle);
  static_cast<Position&>(event) = stream;
  event.recorded_at = std::chrono::steady_clock::now();
}

void record_event_with_flags(Caller& caller, Handle event, Handle stream, unsigned flags) {
  if (flags != 0) throw Uncovered{"events as nodes of a graph"};
  record_event(caller, event, stream);
}

void join_capture(Stream& stream, const Event& event) {
  if (event.capture->has_ended) {
    refuse(cudaErrorInvalidValue, "the event was recorded in a capture that has ended");
  }
  if (stream.capture && stream.capture != event.capture) {
    ruin(*stream.capture, cudaErrorStreamCaptureMerge, "the event belongs to another capture");
  }
  stream.capture = event.capture;
  stream.nodes.insert(event.nodes.begin(), event.nodes.end());
}

void wait_for_event(Caller& caller, Handle stream_handle, Handle event_handle, unsigned flags) {
  if (flags != 0) throw Uncovered{"events as nodes of a graph"};
  const Event& event = event_of(caller, event_handle);
  const Handle handle = resolve_stream(caller, stream_handle);
  Stream& stream = caller.process.streams.at(handle);
  if (event.capture) {
    if (handle != caller.process.device(stream.device).default_stream) {
      return join_capture(stream, event);
    }
    ruin(*event.capture, cudaErrorStreamCaptureImplicit, "the default stream cannot be captured");
  }
  if (stream.capture) {
    if (!event.recorded_at) return;
    ruin(*stream.capture, cudaErrorStreamCaptureIsolation,
         "the event was recorded outside the capture");
  }
  stream.ops = ahead_of(caller, handle);
  merge(stream.ops, event.ops);
}

const Ops& work_before_event(Caller& caller, Handle handle) {
  const Event& event = event_of(caller, handle);
  if (event.capture) {
    ruin(*event.capture, cudaErrorCapturedEvent, "the event was last recorded in a capture");
  }
  require_safe_for_captures(caller);
  return event.ops;
}

void synchronize_event(Caller& caller, Handle handle) {
  await(caller, work_before_event(caller, handle));
}

void query_event(Caller& caller, Handle handle) {
  ask_after(caller, work_before_event(caller, handle), cudaErrorNotReady);
}

void get_elapsed_time(Caller& caller, Pointer<float> milliseconds, Handle start, Handle end) {
  const std::array events{&event_of(caller, start), &event_of(caller, end)};
  for (const Event* event : events) {
    if (!event->is_timed || !event->recorded_at || event->capture) {
      refuse(cudaErrorInvalidResourceHandle, "an event has no timing, or has not been recorded");
    }
    if (!std::ranges::all_of(event->ops, [](const sim::OpPtr& op) { return op->delivered; })) {
      caller.result = cudaErrorNotReady;
      return;
    }
  }
  const auto time = *events[1]->recorded_at - *events[0]->recorded_at;
  milliseconds.set(std::chrono::duration<float, std::milli>(time).count());
}

}  // namespace

Handle make_stream(Caller& caller, int device, bool follows_default) {
  const Handle handle = caller.machine.new_handle();
  Stream& stream = caller.process.streams[handle];
  stream.device = device;
  stream.follows_default = follows_default;
  return handle;
}

Handle resolve_stream(Caller& caller, Handle handle, int device) {
  Process& process = caller.process;
  if (handle == 0) handle = caller.defaults_to_own_stream ? per_thread_stream : legacy_stream;
  if (handle == legacy_stream) return process.device(device).default_stream;
  if (handle == per_thread_stream) {
    Handle& own = caller.own_streams[device];
    if (!process.streams.contains(own)) own = make_stream(caller, device, true);
    return own;
  }
  if (process.streams.contains(handle)) return handle;
  refuse(cudaErrorInvalidResourceHandle, "the stream was never created, or has been destroyed");
}

Handle resolve_stream(Caller& caller, Handle handle) {
  return resolve_stream(caller, handle, current_device(caller));
}

void cover_streams(CallTable& table) {
  cover<create_stream>(table, "cudaStreamCreate");
  cover<create_stream_with_flags>(table, "cudaStreamCreateWithFlags");
  cover<create_stream_with_priority>(table, "cudaStreamCreateWithPriority");
  cover<destroy_stream>(table, "cudaStreamDestroy");
  cover<get_stream_flags>(table, "cudaStreamGetFlags");
  cover<get_stream_priority>(table, "cudaStreamGetPriority");
  cover<get_stream_device>(table, "cudaStreamGetDevice");
  cover<get_priority_range>(table, "cudaDeviceGetStreamPriorityRange");
  cover<synchronize_stream>(table, "cudaStreamSynchronize");
  cover<query_stream>(table, "cudaStreamQuery");
  cover<wait_for_event>(table, "cudaStreamWaitEvent");
  cover<create_event>(table, "cudaEventCreate");
  cover<create_event_with_flags>(table, "cudaEventCreateWithFlags");
  cover<destroy_event>(table, "cudaEventDestroy");
  cover<record_event>(table, "cudaEventRecord");
  cover<record_event_with_flags>(table, "cudaEventRecordWithFlags");
  cover<synchronize_event>(table, "cudaEventSynchronize");
  cover<query_event>(table, "cudaEventQuery");
  cover<get_elapsed_time>(table, "cudaEventElapsedTime");
  cover<get_elapsed_time>(table, "cudaEventElapsedTime_v2");
}

}  // namespace rw::standin

// Collectives, sends and recvs: their arguments are checked, and they become tasks.
#include "standin/machine/calls.hpp"

namespace rw::standin {
namespace {

// By NCCL's numbers for them.
constexpr std::array<rw_dtype, 12> types{RW_INT8,    RW_UINT8,    RW_INT32,       RW_UINT32,
                                         RW_INT64,   RW_UINT64,   RW_FLOAT16,     RW_FLOAT32,
                                         RW_FLOAT64, RW_BFLOAT16, RW_FLOAT8_E4M3, RW_FLOAT8_E5M2};
constexpr std::array<rw_reduce_op, 5> reductions{RW_SUM, RW_PRODUCT, RW_MAX, RW_MIN, RW_AVG};

struct Arguments {
  rw_op_kind kind;
  Address input;
  Address output;
  std::size_t count;
  int type;
  Handle comm;
  Handle stream;
  int peer = 0;
  int reduction = 0;
};

Call call_for(const Caller& caller, const Comm& comm, const Arguments& given) {
  if (given.type < 0 || given.type >= std::ssize(types)) {
    refuse(ncclInvalidArgument, "{} is no ncclDataType_t", given.type);
  }
  if (given.reduction < 0 || given.reduction >= std::ssize(reductions)) {
    refuse(ncclInvalidArgument, "{} is no ncclRedOp_t", given.reduction);
  }
  if (given.peer < 0 || given.peer >= comm.size) {
    refuse(ncclInvalidArgument, "the {} is {}, and the communicator has ranks 0 to {}",
           is_transfer(given.kind) ? "peer" : "root", given.peer, comm.size - 1);
  }
  const rw_dtype dtype = types[static_cast<std::size_t>(given.type)];
  if (reduces(given.kind) && dtype >= RW_FLOAT8_E4M3) throw Uncovered{"a reduction of float8"};
  Call call;
  call.kind = given.kind;
  call.peer = given.peer;
  call.reduce = reductions[static_cast<std::size_t>(given.reduction)];
  call.user_name =
      given.kind == RW_OP_BROADCAST ? "ncclBroadcast" : caller.call;  // as is ncclBcast
  call.type = {dtype, dtype_size(dtype)};
  call.count = given.count * (given.kind == RW_OP_ALL_TO_ALL ? comm.size : 1);
  call.site = caller.site;
  return call;
}

Range buffer_on(Process& process, int device, Address start, std::uint64_t bytes,
                const char* role) {
  const Range range = process.memory.checked(start, bytes, role);
  if (range.empty()) return range;
  const Allocation* allocation = process.memory.find(start);
  if (allocation == nullptr) {
    throw Refusal(ncclInvalidArgument,
                  fmt::format("the {} is in pageable host memory, which a GPU cannot use", role),
                  FindingKind::device_mismatch);
  }
  if (allocation->kind == Allocation::Kind::device && allocation->device != device &&
      !process.device(device).peers.contains(allocation->device)) {
    throw Refusal(ncclInvalidArgument,
                  fmt::format("the {} was allocated on device {} at {}, and the communicator is on "
                              "device {}",
                              role, allocation->device, describe(allocation->site), device),
                  FindingKind::device_mismatch);
  }
  return range;
}

void require_apart_or_in_place(const Comm& comm, rw_op_kind kind, Range input, Range output) {
  if (!input.overlaps(output)) return;
  const auto [part, whole] =
      input.size() < output.size() ? std::pair(input, output) : std::pair(output, input);
  const std::size_t offset = part.size() == whole.size() ? 0 : comm.rank * part.size();
  if (kind != RW_OP_ALL_TO_ALL && part.begin == whole.begin + offset) return;
  throw Refusal(ncclInvalidArgument,
                kind == RW_OP_ALL_TO_ALL
                    ? "its buffers overlap, and it has no in-place form"
                    : "its buffers overlap; in place, they must be equal, or else the shorter must "
                      "be this rank's own part of the longer",
                FindingKind::overlapping_buffers);
}

sim::Footprint footprint_for(const Comm& comm, const Call& call, const Arguments& given) {
  const rw_op_kind kind = call.kind;
  constexpr std::uint64_t most_bytes = std::uint64_t{1} << 60;
  if (given.count > most_bytes / call.type.size / comm.size) {
    refuse(ncclInvalidArgument, "the count of {} is beyond any memory",
           static_cast<std::int64_t>(given.count));
  }
  const bool is_root = comm.rank == call.peer;
  const auto bytes = [&](bool is_used, bool has_parts) {
    return is_used ? given.count * call.type.size * (has_parts ? comm.size : 1) : 0;
  };
  const Range input = buffer_on(*comm.process, comm.device, given.input,
                                bytes(kind != RW_OP_RECV && (is_root || !only_root_reads(kind)),
                                      scatters(kind) || is_all_to_all(kind)),
                                "send buffer");
  const Range output = buffer_on(*comm.process, comm.device, given.output,
                                 bytes(kind != RW_OP_SEND && (is_root || !only_root_writes(kind)),
                                       gathers(kind) || is_all_to_all(kind)),
                                 "receive buffer");
  require_apart_or_in_place(comm, kind, input, output);
  return {input, output, output.without(reduces(kind) ? Range{} : input)};
}

Task task_for(Caller& caller, Comm& comm, const Arguments& given) {
  if (comm.is_finalized) refuse(ncclInvalidUsage, "the communicator has been finalized");
  Task task{call_for(caller, comm, given), {}, comm.device};
  task.memory = footprint_for(comm, task.call, given);
  task.comm = caller.subject;
  task.stream = resolve_stream(caller, given.stream, comm.device);
  const int stream_device = caller.process.streams.at(task.stream).device;
  if (stream_device == comm.device) return task;
  throw Refusal(cudaErrorInvalidResourceHandle,
                fmt::format("the stream is of device {}, and the communicator is on device {}",
                            stream_device, comm.device),
                FindingKind::device_mismatch);
}

void submit(Caller& caller, const Arguments& given) {
  Comm& comm = ready_comm(caller, given.comm);
  try {
    Task task = task_for(caller, comm, given);
    // NCCL drops an empty collective without a word to the other ranks.
    if (given.count > 0 || is_transfer(given.kind)) caller.group.tasks.push_back(std::move(task));
  } catch (const Refusal& refusal) {
    if (!comm.is_blocking) comm.error = refusal;
    throw;
  }
  if (std::ranges::count(caller.group.comms, caller.subject) == 0) {
    caller.group.comms.push_back(caller.subject);
  }
  flush_group(caller);
}

template <rw_op_kind kind>
void moving(Caller& caller, Address input, Address output, std::size_t count, int type, Handle comm,
            Handle stream) {
  submit(caller, {kind, input, output, count, type, comm, stream});
}

template <rw_op_kind kind>
void rooted(Caller& caller, Address input, Address output, std::size_t count, int type, int root,
            Handle comm, Handle stream) {
  submit(caller, {kind, input, output, count, type, comm, stream, root});
}

template <rw_op_kind kind>
void reducing(Caller& caller, Address input, Address output, std::size_t count, int type,
              int reduction, Handle comm, Handle stream) {
  submit(caller, {kind, input, output, count, type, comm, stream, 0, reduction});
}

template <rw_op_kind kind>
void with_one_buffer(Caller& caller, Address buffer, std::size_t count, int type, int peer,
                     Handle comm, Handle stream) {
  submit(caller, {kind, buffer, buffer, count, type, comm, stream, peer});
}

void reduce(Caller& caller, Address input, Address output, std::size_t count, int type,
            int reduction, int root, Handle comm, Handle stream) {
  submit(caller, {RW_OP_REDUCE, input, output, count, type, comm, stream, root, reduction});
}

}  // namespace

void cover_operations(CallTable& table) {
  constexpr int with_transfers = nccl_version_code(2, 7, 0);
  constexpr int with_all_to_all = nccl_version_code(2, 28, 3);
  cover<reduce>(table, "ncclReduce");
  cover<reducing<RW_OP_ALL_REDUCE>>(table, "ncclAllReduce");
  cover<reducing<RW_OP_REDUCE_SCATTER>>(table, "ncclReduceScatter");
  cover<rooted<RW_OP_BROADCAST>>(table, "ncclBroadcast");
  cover<with_one_buffer<RW_OP_BROADCAST>>(table, "ncclBcast");
  cover<moving<RW_OP_ALL_GATHER>>(table, "ncclAllGather");
  cover<with_one_buffer<RW_OP_SEND>>(table, "ncclSend", with_transfers);
  cover<with_one_buffer<RW_OP_RECV>>(table, "ncclRecv", with_transfers);
  cover<moving<RW_OP_ALL_TO_ALL>>(table, "ncclAlltoAll", with_all_to_all);
  cover<rooted<RW_OP_GATHER>>(table, "ncclGather", with_all_to_all);
  cover<rooted<RW_OP_SCATTER>>(table, "ncclScatter", with_all_to_all);
}

}  // namespace rw::standin

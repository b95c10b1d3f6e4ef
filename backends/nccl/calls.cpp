#include "calls.hpp"

#include <algorithm>

#include "library.hpp"

namespace rw::nccl_backend {
namespace {

// What is only moved goes as bytes, so every type can be.
constexpr ncclDataType_t as_bytes = ncclUint8;

void started(ncclResult_t result) { check(result, "starting an operation"); }

ncclDataType_t reduced_type(rw_dtype dtype) {
  switch (dtype) {
    case RW_INT8:
      return ncclInt8;
    case RW_INT32:
      return ncclInt32;
    case RW_UINT32:
      return ncclUint32;
    case RW_INT64:
      return ncclInt64;
    case RW_UINT64:
      return ncclUint64;
    case RW_FLOAT16:
      return ncclFloat16;
    case RW_BFLOAT16:
      return ncclBfloat16;
    case RW_FLOAT32:
      return ncclFloat32;
    case RW_FLOAT64:
      return ncclFloat64;
    default:  // and bool; the rest were refused
      return ncclUint8;
  }
}

ncclRedOp_t reduction_of(const rw_op& op) {
  const bool is_bool = op.input.dtype == RW_BOOL;
  switch (op.reduce) {
    case RW_SUM:
      return is_bool ? ncclMax : ncclSum;
    case RW_PRODUCT:
      return is_bool ? ncclMin : ncclProd;
    case RW_AVG:
      return ncclAvg;
    case RW_MIN:
    case RW_AND:  // of bool only, like `or`
      return ncclMin;
    default:
      return ncclMax;
  }
}

/// Walks through a buffer's parts in rank order.
class Parts {
 public:
  struct Part {
    std::byte* data;
    std::uint64_t count;
    std::uint64_t bytes;
  };

  /// Without `counts`, they are equal.
  Parts(const void* data, const rw_buffer& whole, const std::uint64_t* counts, int ranks)
      : next_(static_cast<std::byte*>(const_cast<void*>(data))),
        counts_(counts),
        even_count_(whole.count / static_cast<std::uint64_t>(ranks)),
        element_size_(whole.element_size) {}

  Part next() {
    const std::uint64_t count = counts_ == nullptr ? even_count_ : *counts_++;
    const std::uint64_t bytes = count * element_size_;
    return {std::exchange(next_, next_ + bytes), count, bytes};
  }

 private:
  std::byte* next_;
  const std::uint64_t* counts_;
  std::uint64_t even_count_;
  std::uint64_t element_size_;
};

bool are_equal(const std::uint64_t* counts, std::uint64_t parts) {
  return counts == nullptr || std::equal(counts + 1, counts + parts, counts);
}

class Translation {
 public:
  explicit Translation(const Call& call)
      : op_(*call.op),
        group_(*call.group),
        comm_(group_.comm),
        stream_(call.stream),
        input_(call.input),
        output_(op_.output.data) {}

  void run() const {
    switch (op_.kind) {
      case RW_OP_ALL_REDUCE:
        return started(ncclAllReduce(input_, output_, op_.input.count, type(), reduction_of(op_),
                                     comm_, stream_));
      case RW_OP_REDUCE:
        return started(ncclReduce(input_, output_, op_.input.count, type(), reduction_of(op_),
                                  op_.peer, comm_, stream_));
      case RW_OP_BROADCAST:
        return started(ncclBroadcast(is_root() ? input_ : output_, output_, output_bytes(),
                                     as_bytes, op_.peer, comm_, stream_));
      case RW_OP_SEND:
        return started(ncclSend(input_, input_bytes(), as_bytes, op_.peer, comm_, stream_));
      case RW_OP_RECV:
        return started(ncclRecv(output_, output_bytes(), as_bytes, op_.peer, comm_, stream_));
      case RW_OP_BARRIER:
        return started(ncclAllReduce(group_.barrier_byte, group_.barrier_byte, 1, as_bytes, ncclMax,
                                     comm_, stream_));
      case RW_OP_ALL_GATHER:
      case RW_OP_ALL_GATHER_V:
        return all_gather();
      case RW_OP_REDUCE_SCATTER:
      case RW_OP_REDUCE_SCATTER_V:
        return reduce_scatter();
      case RW_OP_GATHER:
      case RW_OP_GATHER_V:
        return gather();
      case RW_OP_SCATTER:
      case RW_OP_SCATTER_V:
        return scatter();
      default:
        return all_to_all();
    }
  }

 private:
  [[nodiscard]] ncclDataType_t type() const { return reduced_type(op_.input.dtype); }
  [[nodiscard]] bool is_root() const { return group_.rank == op_.peer; }
  [[nodiscard]] std::uint64_t input_bytes() const { return size_in_bytes(op_.input); }
  [[nodiscard]] std::uint64_t output_bytes() const { return size_in_bytes(op_.output); }
  [[nodiscard]] Parts input_parts() const {
    return {input_, op_.input, op_.input_counts, group_.size};
  }
  [[nodiscard]] Parts output_parts() const {
    return {output_, op_.output, op_.output_counts, group_.size};
  }

  // Both sides skip a part of no bytes.
  void send(int peer, const void* data, std::uint64_t bytes) const {
    if (bytes > 0) started(ncclSend(data, bytes, as_bytes, peer, comm_, stream_));
  }

  void recv(int peer, void* data, std::uint64_t bytes) const {
    if (bytes > 0) started(ncclRecv(data, bytes, as_bytes, peer, comm_, stream_));
  }

  void keep_own(void* to, const void* from, std::uint64_t bytes) const {
    if (to == from) return;
    send(group_.rank, from, bytes);
    recv(group_.rank, to, bytes);
  }

  void all_gather() const {
    if (are_equal(op_.output_counts, op_.part_count)) {
      return started(ncclAllGather(input_, output_, input_bytes(), as_bytes, comm_, stream_));
    }
    Parts parts = output_parts();
    for (int root = 0; root < group_.size; ++root) {
      const Parts::Part part = parts.next();
      if (part.bytes == 0) continue;
      started(ncclBroadcast(root == group_.rank ? input_ : part.data, part.data, part.bytes,
                            as_bytes, root, comm_, stream_));
    }
  }

  void reduce_scatter() const {
    if (are_equal(op_.input_counts, op_.part_count)) {
      return started(ncclReduceScatter(input_, output_, op_.output.count, type(), reduction_of(op_),
                                       comm_, stream_));
    }
    Parts parts = input_parts();
    for (int root = 0; root < group_.size; ++root) {
      const Parts::Part part = parts.next();
      if (part.count == 0) continue;
      started(ncclReduce(part.data, root == group_.rank ? output_ : nullptr, part.count, type(),
                         reduction_of(op_), root, comm_, stream_));
    }
  }

  void gather() const {
    if (is_one_call(op_)) {
      return started(
          newer.gather(input_, output_, input_bytes(), as_bytes, op_.peer, comm_, stream_));
    }
    if (!is_root()) return send(op_.peer, input_, input_bytes());
    Parts parts = output_parts();
    for (int peer = 0; peer < group_.size; ++peer) {
      const Parts::Part part = parts.next();
      peer == group_.rank ? keep_own(part.data, input_, part.bytes)
                          : recv(peer, part.data, part.bytes);
    }
  }

  void scatter() const {
    if (is_one_call(op_)) {
      return started(
          newer.scatter(input_, output_, output_bytes(), as_bytes, op_.peer, comm_, stream_));
    }
    if (!is_root()) return recv(op_.peer, output_, output_bytes());
    Parts parts = input_parts();
    for (int peer = 0; peer < group_.size; ++peer) {
      const Parts::Part part = parts.next();
      peer == group_.rank ? keep_own(output_, part.data, part.bytes)
                          : send(peer, part.data, part.bytes);
    }
  }

  void all_to_all() const {
    if (is_one_call(op_)) {
      const std::uint64_t bytes = input_bytes() / static_cast<std::uint64_t>(group_.size);
      return started(newer.all_to_all(input_, output_, bytes, as_bytes, comm_, stream_));
    }
    Parts outgoing = input_parts();
    Parts incoming = output_parts();
    for (int peer = 0; peer < group_.size; ++peer) {
      const Parts::Part sent = outgoing.next();
      const Parts::Part wanted = incoming.next();
      send(peer, sent.data, sent.bytes);
      recv(peer, wanted.data, wanted.bytes);
    }
  }

  const rw_op& op_;
  const Group& group_;
  ncclComm_t comm_;
  cudaStream_t stream_;
  const void* input_;
  void* output_;
};

}  // namespace

bool is_one_call(const rw_op& op) {
  switch (op.kind) {
    case RW_OP_GATHER:
      return newer.gather != nullptr;
    case RW_OP_SCATTER:
      return newer.scatter != nullptr;
    case RW_OP_ALL_TO_ALL:
      return newer.all_to_all != nullptr;
    default:
      return op.kind < RW_OP_GATHER_V;
  }
}

void hand_to_nccl(const Call& call) { Translation(call).run(); }

}  // namespace rw::nccl_backend

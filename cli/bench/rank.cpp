// One rank of `rankwise bench`.
#include <fmt/core.h>

#include <array>
#include <cstdio>
#include <fstream>
#include <optional>

#include "plan.hpp"
#include "rankwise/rankwise.hpp"
#include "support/vocabulary.hpp"

namespace rw::bench {
namespace {

using conform::Bytes;
using conform::Values;
using rankwise::Array;
using rankwise::Buffer;
using rankwise::Communicator;
using rankwise::Work;

bool works_on_device(Communicator& comm) {
  return comm.empty<float>({1}).buffer().c_buffer().memory == RW_MEMORY_DEVICE;
}

/// Elements on the heap, or in an array if the backend works on a device.
class Operand {
 public:
  Operand(Communicator& comm, const conform::Type& type, Bytes bytes)
      : type_(type), host_(std::move(bytes)) {
    if (works_on_device(comm)) device_ = comm.copy_of(type_.view(host_));
  }

  Buffer buffer() { return device_ ? device_->buffer() : type_.view(host_); }

  void write(const Bytes& bytes) {
    std::copy(bytes.begin(), bytes.end(), host_.begin());
    if (device_) device_->copy_from(type_.view(host_));
  }

  const Bytes& read() {
    if (device_) device_->copy_to(type_.view(host_));
    return host_;
  }

 private:
  conform::Type type_;
  Bytes host_;
  std::optional<Array> device_;
};

template <class Number>
Number combined(Communicator& comm, Number value, rankwise::ReduceOp op) {
  Array array = comm.copy_of(std::array{value});
  comm.all_reduce(array, op).wait();
  return array.to_vector<Number>()[0];
}

/// An operation at one size. Its root moves on with each call, so that none can run ahead.
class Workload {
 public:
  Workload(Communicator& comm, const Plan& plan, std::uint64_t count)
      : comm_(comm),
        plan_(plan),
        rank_(comm.rank()),
        on_device_(works_on_device(comm)),
        values_{plan.type, reduces(plan.kind) ? std::optional(plan.reduction) : std::nullopt,
                plan.ranks, 1},
        part_(plan.has_parts() ? count / plan.ranks : count),
        parts_(plan.ranks, part_),
        input_(comm, plan.type, first_input(gathers(plan.kind) ? part_ : count)),
        output_(comm, plan.type, first_output(scatters(plan.kind) ? part_ : count)),
        in_(input_.buffer()),
        out_(output_.buffer()) {}

  void repeat(std::uint64_t first, std::uint64_t count) {
    auto root = static_cast<int>(first % plan_.ranks);
    for (std::uint64_t i = 0; i < count; ++i) {
      last_root_ = root;
      // A device runs its queue in order, so the host need not wait between calls.
      if (on_device_) {
        queued_.push_back(start(root));
      } else {
        start(root).wait();
      }
      if (++root == plan_.ranks) root = 0;
    }
    for (Work& work : queued_) work.wait();
    queued_.clear();
  }

  /// So that later calls get no credit for what earlier ones wrote.
  void forget_output() { output_.write(first_output(out_.size())); }

  /// After the last call.
  std::uint64_t wrong_elements() {
    if (only_root_writes(plan_.kind) && rank_ != last_root_) return 0;
    const Bytes expected = expected_output();
    const Bytes& got = output_.read();
    if (got == expected) return 0;
    std::uint64_t wrong = 0;
    for (std::size_t at = 0; at < got.size(); at += plan_.type.size) {
      wrong += plan_.type.same(&got[at], &expected[at]) ? 0 : 1;
    }
    return wrong;
  }

 private:
  [[nodiscard]] Bytes first_input(std::uint64_t count) const {
    return values_.of(rank_, 0, plan_.kind == RW_OP_BROADCAST ? 0 : count);
  }

  [[nodiscard]] Bytes first_output(std::uint64_t count) const {
    if (plan_.kind == RW_OP_BROADCAST && rank_ == 0) return values_.of(0, 0, count);
    Bytes unwritten(count * plan_.type.size, 0x5c);
    return unwritten;
  }

  [[nodiscard]] Bytes expected_output() const {
    const rw_op_kind kind = plan_.kind;
    const std::uint64_t first = scatters(kind) || is_all_to_all(kind) ? rank_ * part_ : 0;
    if (reduces(kind)) return values_.of(Values::combined, first, part_);
    if (scatters(kind)) return values_.of(last_root_, first, part_);
    if (!plan_.has_parts()) return values_.of(kind == RW_OP_SEND ? neighbour(-1) : 0, 0, part_);
    Bytes bytes;
    bytes.reserve(out_.size_bytes());
    for (int rank = 0; rank < plan_.ranks; ++rank) values_.append(bytes, rank, first, part_);
    return bytes;
  }

  [[nodiscard]] int neighbour(int step) const { return (rank_ + plan_.ranks + step) % plan_.ranks; }

  Work start(int root) {
    switch (plan_.kind) {
      case RW_OP_SEND:
        batch_.on(comm_).recv(out_, neighbour(-1));
        batch_.on(comm_).send(in_, neighbour(1));
        return batch_.submit();
      case RW_OP_BROADCAST:
        return comm_.broadcast(out_, root);
      case RW_OP_REDUCE:
        return comm_.reduce(in_, out_, root, plan_.reduction);
      case RW_OP_ALL_REDUCE:
        return comm_.all_reduce(in_, out_, plan_.reduction);
      case RW_OP_GATHER:
        return comm_.gather(in_, out_, root);
      case RW_OP_ALL_GATHER:
        return comm_.all_gather(in_, out_);
      case RW_OP_SCATTER:
        return comm_.scatter(in_, out_, root);
      case RW_OP_REDUCE_SCATTER:
        return comm_.reduce_scatter(in_, out_, plan_.reduction);
      case RW_OP_ALL_TO_ALL:
        return comm_.all_to_all(in_, out_);
      case RW_OP_GATHER_V:
        return comm_.gather_v(in_, out_, parts_, root);
      case RW_OP_ALL_GATHER_V:
        return comm_.all_gather_v(in_, out_, parts_);
      case RW_OP_SCATTER_V:
        return comm_.scatter_v(in_, parts_, out_, root);
      case RW_OP_REDUCE_SCATTER_V:
        return comm_.reduce_scatter_v(in_, parts_, out_, plan_.reduction);
      case RW_OP_ALL_TO_ALL_V:
        return comm_.all_to_all_v(in_, parts_, out_, parts_);
      default:
        return comm_.barrier();
    }
  }

  Communicator& comm_;
  const Plan& plan_;
  int rank_;
  bool on_device_;
  Values values_;
  std::uint64_t part_;
  std::vector<std::uint64_t> parts_;
  Operand input_;
  Operand output_;
  rankwise::ConstBuffer in_;
  Buffer out_;
  rankwise::Batch batch_;
  std::vector<Work> queued_;
  int last_root_ = 0;
};

Row measure(Communicator& comm, const Plan& plan, std::uint64_t count) {
  Workload workload(comm, plan, count);
  workload.repeat(0, 1);
  std::uint64_t wrong = workload.wrong_elements();
  workload.forget_output();
  const Timing timing = time_calls(
      plan.seconds,
      [&](std::uint64_t first, std::uint64_t calls) { workload.repeat(first, calls); },
      [&](double seconds) { return combined(comm, seconds, rankwise::ReduceOp::max); });
  wrong = std::max(wrong, workload.wrong_elements());
  return {timing, combined(comm, wrong, rankwise::ReduceOp::sum)};
}

}  // namespace

int run_rank(const std::vector<std::string>& arguments) {
  if (arguments.size() != 6) {
    std::fputs("bench-rank is started by `rankwise bench`; run that instead\n", stderr);
    return 2;
  }
  try {
    Communicator comm = rankwise::open();
    const Plan plan = make_plan(
        {arguments[1], arguments[2], arguments[3], arguments[4], arguments[5]}, comm.size());
    pin_to_core(comm.rank(), comm.size());
    for (const std::uint64_t count : plan.counts) {
      const Row row = measure(comm, plan, count);
      if (comm.rank() > 0) continue;
      std::ofstream(arguments[0], std::ios::app | std::ios::binary)
          .write(reinterpret_cast<const char*>(&row), sizeof row);
    }
    return 0;
  } catch (const std::exception& error) {
    fmt::print(stderr, "{}\n", error.what());
    return 1;
  }
}

}  // namespace rw::bench

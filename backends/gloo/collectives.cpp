#include "collectives.hpp"

#include <gloo/allgather.h>
#include <gloo/allgatherv.h>
#include <gloo/allreduce.h>
#include <gloo/alltoall.h>
#include <gloo/alltoallv.h>
#include <gloo/barrier.h>
#include <gloo/broadcast.h>
#include <gloo/gather.h>
#include <gloo/reduce.h>
#include <gloo/scatter.h>

#include <array>
#include <numeric>
#include <vector>

#include "error.hpp"

namespace rw::gloo_backend {
namespace {

using Context = std::shared_ptr<gloo::Context>;

// Whatever is only moved is given to Gloo as bytes.
char* data_of(const rw_buffer& buffer) { return static_cast<char*>(buffer.data); }

template <class Count>
std::vector<Count> part_bytes(const std::uint64_t* counts, int parts, const rw_buffer& buffer) {
  std::vector<Count> bytes(counts, counts + parts);
  for (Count& part : bytes) part *= static_cast<Count>(buffer.element_size);
  return bytes;
}

// Gloo cuts a reduction into segments of whole elements, whose size it takes from a type.
template <std::size_t Size, class Options>
void set_operands(Options& options, const rw_buffer& input, void* output) {
  using Element = std::array<char, Size>;
  if (input.data != output) options.setInput(static_cast<Element*>(input.data), input.count);
  options.setOutput(static_cast<Element*>(output), input.count);
}

template <class Options>
void set_reduction(Options& options, const rw_op& op, void* output) {
  options.setReduceFunction([&op](void* out, const void* a, const void* b, std::size_t count) {
    services->reduce(op.input.dtype, op.reduce, out, a, b, count);
  });
  switch (op.input.element_size) {
    case 1:
      return set_operands<1>(options, op.input, output);
    case 2:
      return set_operands<2>(options, op.input, output);
    case 4:
      return set_operands<4>(options, op.input, output);
    case 8:
      return set_operands<8>(options, op.input, output);
    default:
      throw Error(RW_ERROR_BACKEND, "the Gloo plugin reduces elements of 1, 2, 4 or 8 bytes only");
  }
}

void barrier(const Context& context, const rw_op& /*op*/) {
  gloo::BarrierOptions options(context);
  gloo::barrier(options);
}

void broadcast(const Context& context, const rw_op& op) {
  gloo::BroadcastOptions options(context);
  options.setRoot(op.peer);
  if (context->rank == op.peer && op.input.count > 0 && op.input.data != op.output.data) {
    options.setInput(data_of(op.input), bytes_of(op.input));
  }
  options.setOutput(data_of(op.output), bytes_of(op.output));
  gloo::broadcast(options);
}

void reduce(const Context& context, const rw_op& op) {
  // Gloo keeps partial results in every rank's output.
  std::unique_ptr<char[]> scratch;
  if (context->rank != op.peer) scratch.reset(new char[bytes_of(op.input)]);
  gloo::ReduceOptions options(context);
  options.setRoot(op.peer);
  set_reduction(options, op, scratch ? scratch.get() : op.output.data);
  gloo::reduce(options);
}

void all_reduce(const Context& context, const rw_op& op) {
  gloo::AllreduceOptions options(context);
  set_reduction(options, op, op.output.data);
  gloo::allreduce(options);
}

void gather(const Context& context, const rw_op& op) {
  gloo::GatherOptions options(context);
  options.setRoot(op.peer);
  options.setInput(data_of(op.input), bytes_of(op.input));
  if (context->rank == op.peer) options.setOutput(data_of(op.output), bytes_of(op.output));
  gloo::gather(options);
}

void scatter(const Context& context, const rw_op& op) {
  const std::size_t bytes = bytes_of(op.output);
  gloo::ScatterOptions options(context);
  options.setRoot(op.peer);
  if (context->rank == op.peer) {
    std::vector<char*> parts(context->size);
    for (std::size_t i = 0; i < parts.size(); ++i) parts[i] = data_of(op.input) + i * bytes;
    options.setInputs(parts, bytes);
  }
  options.setOutput(data_of(op.output), bytes);
  gloo::scatter(options);
}

void all_gather(const Context& context, const rw_op& op) {
  const std::size_t bytes = bytes_of(op.input);
  gloo::AllgatherOptions options(context);
  if (data_of(op.input) != data_of(op.output) + context->rank * bytes) {
    options.setInput(data_of(op.input), bytes);
  }
  options.setOutput(data_of(op.output), bytes_of(op.output));
  gloo::allgather(options);
}

void all_gather_v(const Context& context, const rw_op& op) {
  const auto parts = part_bytes<std::size_t>(op.output_counts, context->size, op.output);
  const std::size_t offset = std::reduce(parts.begin(), parts.begin() + context->rank);
  gloo::AllgathervOptions options(context);
  if (op.input.count > 0 && data_of(op.input) != data_of(op.output) + offset) {
    options.setInput(data_of(op.input), bytes_of(op.input));
  }
  options.setOutput(data_of(op.output), parts);
  gloo::allgatherv(options);
}

void all_to_all(const Context& context, const rw_op& op) {
  gloo::AlltoallOptions options(context);
  options.setInput(data_of(op.input), bytes_of(op.input));
  options.setOutput(data_of(op.output), bytes_of(op.output));
  gloo::alltoall(options);
}

void all_to_all_v(const Context& context, const rw_op& op) {
  gloo::AlltoallvOptions options(context);
  options.setInput(data_of(op.input),
                   part_bytes<std::int64_t>(op.input_counts, context->size, op.input));
  options.setOutput(data_of(op.output),
                    part_bytes<std::int64_t>(op.output_counts, context->size, op.output));
  gloo::alltoallv(options);
}

using Collective = void (*)(const Context&, const rw_op&);

Collective find_collective(rw_op_kind kind) {
  switch (kind) {
    case RW_OP_BARRIER:
      return barrier;
    case RW_OP_BROADCAST:
      return broadcast;
    case RW_OP_REDUCE:
      return reduce;
    case RW_OP_ALL_REDUCE:
      return all_reduce;
    case RW_OP_GATHER:
      return gather;
    case RW_OP_ALL_GATHER:
      return all_gather;
    case RW_OP_SCATTER:
      return scatter;
    case RW_OP_ALL_TO_ALL:
      return all_to_all;
    case RW_OP_ALL_GATHER_V:
      return all_gather_v;
    case RW_OP_ALL_TO_ALL_V:
      return all_to_all_v;
    default:
      return nullptr;
  }
}

// Gloo's allgather divides by its size. In an all_to_all_v, only this rank may have nothing.
bool is_empty_everywhere(const rw_op& op) {
  return op.input.count == 0 && op.output.count == 0 && op.kind != RW_OP_BARRIER &&
         op.kind != RW_OP_ALL_TO_ALL_V;
}

}  // namespace

bool suits_gloo(const rw_op& op) {
  // Gloo's ring takes two steps a rank, where the core takes a logarithm of them. That pays only
  // once bandwidth matters more than latency.
  constexpr std::size_t shortest_all_reduce = 256 << 10;
  if (op.kind == RW_OP_ALL_REDUCE) return bytes_of(op.input) >= shortest_all_reduce;
  return find_collective(op.kind) != nullptr;
}

void run_collective(const Context& context, const rw_op& op) {
  const Collective collective = find_collective(op.kind);
  if (collective == nullptr) throw Error(RW_ERROR_BACKEND, "Gloo does not have this collective");
  if (!is_empty_everywhere(op)) collective(context, op);
}

}  // namespace rw::gloo_backend

// Every operation with every type and reduction.
#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "plan.hpp"
#include "rankwise/batch.hpp"
#include "trial.hpp"

namespace rw::conform {
namespace {

using rankwise::Buffer;

struct Operation {
  enum Trait : std::uint8_t { reduces = 1, rooted = 2, has_parts = 4, to_self = 8 };

  rw_op_kind kind;
  unsigned traits;

  [[nodiscard]] bool is(Trait trait) const { return (traits & trait) != 0; }
};

constexpr std::array operations{
    Operation{RW_OP_SEND, 0},
    Operation{RW_OP_SEND, Operation::to_self},
    Operation{RW_OP_BROADCAST, Operation::rooted},
    Operation{RW_OP_REDUCE, Operation::reduces | Operation::rooted},
    Operation{RW_OP_ALL_REDUCE, Operation::reduces},
    Operation{RW_OP_GATHER, Operation::has_parts | Operation::rooted},
    Operation{RW_OP_ALL_GATHER, Operation::has_parts},
    Operation{RW_OP_SCATTER, Operation::has_parts | Operation::rooted},
    Operation{RW_OP_REDUCE_SCATTER, Operation::has_parts | Operation::reduces},
    Operation{RW_OP_ALL_TO_ALL, Operation::has_parts},
    Operation{RW_OP_GATHER_V, Operation::has_parts | Operation::rooted},
    Operation{RW_OP_ALL_GATHER_V, Operation::has_parts},
    Operation{RW_OP_SCATTER_V, Operation::has_parts | Operation::rooted},
    Operation{RW_OP_REDUCE_SCATTER_V, Operation::has_parts | Operation::reduces},
    Operation{RW_OP_ALL_TO_ALL_V, Operation::has_parts},
};

enum class Placement : std::uint8_t { apart, in_place, mixed };

rankwise::Work issue(rankwise::Communicator& comm, const Call& call, const Plan& plan,
                     const Buffer& in, const Buffer& out, ReduceOp op) {
  switch (call.kind) {
    case RW_OP_SEND: {
      rankwise::Batch batch;
      batch.on(comm).send(in, (comm.rank() + call.root) % call.ranks);
      batch.on(comm).recv(out, plan.output.front().rank);
      return batch.submit();
    }
    case RW_OP_BROADCAST:
      if (in.data() == out.data()) return comm.broadcast(out, call.root);
      return comm.broadcast(in, out, call.root);
    case RW_OP_REDUCE:
      return comm.reduce(in, out, call.root, op);
    case RW_OP_ALL_REDUCE:
      return comm.all_reduce(in, out, op);
    case RW_OP_GATHER:
      return comm.gather(in, out, call.root);
    case RW_OP_ALL_GATHER:
      return comm.all_gather(in, out);
    case RW_OP_SCATTER:
      return comm.scatter(in, out, call.root);
    case RW_OP_REDUCE_SCATTER:
      return comm.reduce_scatter(in, out, op);
    case RW_OP_ALL_TO_ALL:
      return comm.all_to_all(in, out);
    case RW_OP_GATHER_V:
      return comm.gather_v(in, out, plan.output_counts, call.root);
    case RW_OP_ALL_GATHER_V:
      return comm.all_gather_v(in, out, plan.output_counts);
    case RW_OP_SCATTER_V:
      return comm.scatter_v(in, plan.input_counts, out, call.root);
    case RW_OP_REDUCE_SCATTER_V:
      return comm.reduce_scatter_v(in, plan.input_counts, out, op);
    default:
      return comm.all_to_all_v(in, plan.input_counts, out, plan.output_counts);
  }
}

/// Where the input and the output lie in one array, between guards. In elements.
struct Layout {
  static constexpr std::uint64_t guard = 17;  // odd, so that no buffer is well aligned

  Layout(const Plan& plan, bool in_place)
      : input(guard + (in_place ? plan.input_offset : 0)),
        input_count(plan.input_count),
        output(guard + (in_place ? plan.output_offset : input_count + guard)),
        // A rank with no use for an output passes one all the same, which must stay as it is.
        output_count(plan.has_output ? plan.output_count() : input_count),
        total(std::max(input + input_count, output + output_count) + guard) {}

  std::uint64_t input;
  std::uint64_t input_count;
  std::uint64_t output;
  std::uint64_t output_count;
  std::uint64_t total;
};

void run_call(Trial& trial, const Call& call, Values values, Placement placement) {
  values.with_nan = !trial.on_devices;
  const int rank = trial.comm.rank();
  const Type& type = values.type;
  const Plan plan = plan_for(call, rank);
  const Layout layout(plan, placement == Placement::in_place ||
                                (placement == Placement::mixed && (rank + call.variant) % 2 == 0));
  const auto part = [&](Bytes& bytes, std::uint64_t first, std::uint64_t count) {
    return std::span(bytes).subspan(first * type.size, count * type.size);
  };

  Bytes expected = filler(type, layout.total);
  values.write(part(expected, layout.input, layout.input_count), rank, 0);
  rankwise::Array array = trial.comm.copy_of(type.view(expected));
  const Buffer all = array.buffer();
  issue(trial.comm, call, plan, all.slice(layout.input, layout.input_count),
        all.slice(layout.output, layout.output_count), values.reduction.value_or(ReduceOp::sum))
      .wait();

  std::uint64_t next = layout.output;
  for (const Piece& piece : plan.output) {
    values.write(part(expected, next, piece.count), piece.rank, piece.first);
    next += piece.count;
  }
  Bytes got = Trial::download(type, array);
  if (got == expected) return;
  const auto compare = [&](std::string_view what, std::uint64_t first, std::uint64_t count) {
    trial.expect_elements(what, type, part(got, first, count), part(expected, first, count));
  };
  compare(plan.has_output ? "the output" : "the unused output", layout.output, layout.output_count);
  compare("the input", layout.input, layout.input_count);
  compare("the guard before the output", layout.output - Layout::guard, Layout::guard);
  compare("the guard after the output", layout.output + layout.output_count, Layout::guard);
  compare("the array that holds both buffers", 0, layout.total);
}

bool is_rare_on_devices(const Type& type, ReduceOp op) {
  if (type.family == Type::boolean) return op == ReduceOp::bit_xor;
  return (type.family != Type::real && type.size == 2) || op == ReduceOp::bit_and ||
         op == ReduceOp::bit_or || op == ReduceOp::bit_xor;
}

class CaseWriter {
 public:
  CaseWriter(Cases& cases, const Operation& operation, int ranks)
      : cases_(cases), operation_(operation), ranks_(ranks) {}

  void add_all() {
    for (const Type& type : all_types()) {
      for (const auto& reduction : reductions_for(type)) {
        add(type, reduction, 1, {Placement::mixed});
        for (const std::uint64_t count :
             {std::uint64_t{0}, odd_count, count_above(mebibyte, type)}) {
          add(type, reduction, count, {Placement::apart, Placement::in_place});
        }
      }
    }
    // Enough for several segments a rank in a pipelined ring, and to fill a socket's buffers.
    const Type& type = type_of(DType::float32);
    add(type, reductions_for(type).front(), count_above(mebibyte * 5 / 2 * ranks_, type),
        {Placement::mixed});
  }

 private:
  static constexpr std::uint64_t odd_count = 67;
  static constexpr std::uint64_t mebibyte = 1 << 20;

  [[nodiscard]] std::vector<std::optional<ReduceOp>> reductions_for(const Type& type) const {
    if (!operation_.is(Operation::reduces)) return {std::nullopt};
    std::vector<std::optional<ReduceOp>> defined;
    for (const ReduceOp op : all_reductions()) {
      if (type.reduces_with(op)) defined.emplace_back(op);
    }
    return defined;
  }

  /// An odd count with which the longer buffer has more than `bytes`, if no part is empty.
  [[nodiscard]] std::uint64_t count_above(std::uint64_t bytes, const Type& type) const {
    return (bytes / type.size / (operation_.is(Operation::has_parts) ? ranks_ : 1) + 2) | 1;
  }

  void add(const Type& type, std::optional<ReduceOp> reduction, std::uint64_t count,
           std::initializer_list<Placement> placements) {
    // The quotient keeps roots from falling into step with the sizes.
    const int variant = serial_ + serial_ / 4;
    ++serial_;
    const Call call{operation_.kind, ranks_, root_for(variant), count, variant};
    std::string name = fmt::format("{}, {}", describe(call), to_string(type.dtype));
    if (reduction) name += fmt::format(", {}", to_string(*reduction));
    name += fmt::format(", count {}", count);
    if (call.kind == RW_OP_SEND) return push(name, call, type, reduction, Placement::apart);
    for (const Placement placement : placements) {
      constexpr std::array words{", not in place", ", in place", ", in place on every other rank"};
      push(name + words[static_cast<std::size_t>(placement)], call, type, reduction, placement);
    }
  }

  [[nodiscard]] int root_for(int variant) const {
    if (operation_.kind != RW_OP_SEND) return variant % ranks_;
    return operation_.is(Operation::to_self) || ranks_ == 1 ? 0 : 1 + variant % (ranks_ - 1);
  }

  [[nodiscard]] std::string describe(const Call& call) const {
    if (call.kind == RW_OP_SEND) {
      return call.root == 0 ? "send to self" : fmt::format("send to rank + {}", call.root);
    }
    const std::string name = rw_op_name(call.kind);
    return operation_.is(Operation::rooted) ? fmt::format("{}, root {}", name, call.root) : name;
  }

  void push(const std::string& name, const Call& call, const Type& type,
            std::optional<ReduceOp> reduction, Placement placement) {
    const Values values{type, reduction, ranks_, cases_.size()};
    cases_.push_back({name, [=](Trial& trial) { run_call(trial, call, values, placement); },
                      reduction && is_rare_on_devices(type, *reduction)});
  }

  Cases& cases_;
  Operation operation_;
  int ranks_;
  int serial_ = 0;
};

}  // namespace

void add_operation_cases(Cases& cases, int ranks) {
  for (const Operation& operation : operations) CaseWriter(cases, operation, ranks).add_all();
}

}  // namespace rw::conform

// Runs a generated program on one rank.
#include <bit>
#include <cstring>
#include <deque>
#include <stdexcept>

#include "simulator/generated/program.hpp"
#include "support/vocabulary.hpp"

namespace generated {
namespace {

using namespace rankwise;
using Bytes = std::vector<std::byte>;

// A rank that polls for ever might yet give up, so it is no part of a proved hang.
constexpr int most_polls = 20;

std::uint64_t bits_of(DType dtype, std::int64_t value) {
  const auto single = std::bit_cast<std::uint32_t>(static_cast<float>(value));
  switch (dtype) {
    case DType::float16:  // the sign, and then the rest with its exponent biased by 15, not 127
      return value == 0 ? 0 : (single >> 31 << 15) | (((single << 1 >> 1) - (112U << 23)) >> 13);
    case DType::bfloat16:
      return single >> 16;
    case DType::float32:
      return single;
    case DType::float64:
      return std::bit_cast<std::uint64_t>(static_cast<double>(value));
    default:
      return static_cast<std::uint64_t>(value);
  }
}

Bytes encode(DType dtype, const Values& values) {
  static_assert(std::endian::native == std::endian::little);
  const std::size_t size = rw_dtype_size(static_cast<rw_dtype>(dtype));
  Bytes bytes(values.size() * size);
  for (std::size_t i = 0; i < values.size(); ++i) {
    const std::uint64_t bits = bits_of(dtype, values[i]);
    std::memcpy(&bytes[i * size], &bits, size);
  }
  return bytes;
}

Bytes read(const Array& array, Site site) {
  Bytes bytes(array.buffer().size_bytes());
  array.copy_to({bytes.data(), array.size(), array.dtype()}, site);
  return bytes;
}

class Rank {
 public:
  Rank(const Program& program, Communicator& world)
      : program_(program), world_(world), groups_(program.groups.size()) {}

  void run() {
    for (const Step& step : program_.steps) {
      ++site_.line;
      std::vector<const Call*> calls;
      for (const Call& call : step.calls) {
        if (call.rank == world_.rank()) calls.push_back(&call);
      }
      const Pace pace = step.paces[world_.rank()];
      if (pace == Pace::waits_for_each_call) {
        for (const Call* call : calls) issue({call}, Pace::waits);
      } else if (!calls.empty()) {
        issue(calls, pace);
      }
    }
    if (has_walked_away_) return;
    wait_for_deferred();
    for (const Result& result : results_) {
      if (read(*result.array, site_) == encode(result.call->dtype, result.call->output)) continue;
      throw std::runtime_error("wrong output at line " + std::to_string(result.line));
    }
  }

 private:
  struct Result {
    const Call* call;
    Array* array;
    std::uint32_t line;
  };

  Communicator& comm_of(const Call& call) { return call.group == 0 ? world_ : groups_[call.group]; }

  Array& allocate(const Call& call, const Values& like) {
    const Values shape = call.shape.empty() ? Values{std::ssize(like)} : call.shape;
    return arrays_.emplace_back(comm_of(call).empty(call.dtype, shape, site_));
  }

  Array& input_for(const Call& call) {
    if (call.is_chained) return *results_.back().array;
    Array& input = allocate(call, call.input);
    const Bytes bytes = encode(call.dtype, call.input);
    if (call.slip != Slip::leaves_input_unwritten) {
      input.copy_from({bytes.data(), input.size(), call.dtype});
    }
    return input;
  }

  rw_op describe(const Call& call) {
    rw_op op{};
    op.struct_size = sizeof op;
    op.kind = call.kind;
    op.peer = call.peer;
    op.reduce = static_cast<rw_reduce_op>(call.reduction);
    op.tag = call.tag;
    op.label = call.label.c_str();
    op.input_counts = call.input_counts.data();
    op.output_counts = call.output_counts.data();
    op.part_count = call.input_counts.size();
    op.indices = call.indices.data();
    op.index_count = call.indices.size();
    op.site = site_;
    Array& input = input_for(call);
    op.input = input.buffer().c_buffer();
    if (!rw::is_helper(call.kind)) {
      Array& output = call.in_place ? input : allocate(call, call.output);
      op.output = output.buffer().c_buffer();
      if (call.has_output) results_.push_back({&call, &output, site_.line});
    }
    if (call.slip == Slip::overlaps_buffers) {
      op.output.data = input.buffer().slice(1, 0).data();
    } else if (call.slip == Slip::uses_wrong_memory) {
      op.input.memory = op.input.memory == RW_MEMORY_HOST ? RW_MEMORY_DEVICE : RW_MEMORY_HOST;
    }
    return op;
  }

  void issue(const std::vector<const Call*>& calls, Pace pace) {
    const Call& first = *calls.front();
    if (first.slip == Slip::throws) throw std::runtime_error("planted");
    if (first.slip == Slip::never_waits) wait_for_deferred();  // or one might cover this call

    std::vector<rw_op> ops;
    ops.reserve(calls.size());
    for (const Call* call : calls) ops.push_back(describe(*call));
    Work work = submit(calls, ops);

    for (std::size_t i = 0; i < calls.size(); ++i) {
      if (calls[i]->slip == Slip::changes_input_early) {
        *static_cast<std::byte*>(ops[i].input.data) ^= std::byte{1};
      } else if (calls[i]->slip == Slip::reads_output_early) {
        const Array early = world_.copy_of(ConstBuffer(ops[i].output), {}, site_);
      }
    }
    if (first.slip == Slip::never_waits) {
      has_walked_away_ = true;
      return;
    }
    for (int polls = 0; pace == Pace::polls && !work.test(site_); ++polls) {
      if (polls == most_polls) work.wait(site_);
    }
    if (first.makes_group != 0) {
      groups_[first.makes_group] = work.get(Ticket<Communicator>{0}, site_);
    } else if (rw::is_helper(first.kind)) {
      Array& made = arrays_.emplace_back(work.get(Ticket<Array>{0}, site_));
      results_.push_back({&first, &made, site_.line});
    } else if (pace == Pace::waits) {
      work.wait(site_);
    } else if (pace == Pace::defers) {
      deferred_.push_back(std::move(work));
    }
  }

  Work submit(const std::vector<const Call*>& calls, const std::vector<rw_op>& ops) {
    rw_work* work = nullptr;
    if (calls.size() == 1) {
      detail::check(rw_submit(comm_of(*calls[0]).c_handle(), ops.data(), &work));
      return Work(work);
    }
    rw_batch* batch = nullptr;
    detail::check(rw_batch_create(&batch));
    const std::unique_ptr<rw_batch, detail::Releaser<rw_batch_free>> owner(batch);
    for (std::size_t i = 0; i < calls.size(); ++i) {
      detail::check(rw_batch_add(batch, comm_of(*calls[i]).c_handle(), &ops[i]));
    }
    detail::check(rw_batch_submit(batch, &work));
    return Work(work);
  }

  void wait_for_deferred() {
    const Ending ending = program_.endings[world_.rank()];
    for (std::size_t left = deferred_.size(); left > 0; --left) {
      if (ending == Ending::in_reverse) deferred_[left - 1].wait(site_);
      if (ending == Ending::by_wait_any) wait_any(deferred_, site_);
    }
    if (ending == Ending::by_synchronize) {
      world_.synchronize();
      for (Communicator& group : groups_) {
        if (group) group.synchronize();
      }
    }
    deferred_.clear();
  }

  const Program& program_;
  Communicator& world_;
  Site site_{"generated", 0};
  std::vector<Communicator> groups_;
  std::deque<Array> arrays_;
  std::vector<Result> results_;
  std::vector<Work> deferred_;
  bool has_walked_away_ = false;
};

}  // namespace

void perform(const Program& program, Communicator& world) { Rank(program, world).run(); }

}  // namespace generated

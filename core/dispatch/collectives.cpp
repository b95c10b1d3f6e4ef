#include "dispatch/collectives.hpp"

#include "compose/compose.hpp"
#include "dispatch/comm.hpp"

namespace rw {
namespace {

using Copy = std::unique_ptr<std::byte[]>;

Copy copy_of(const void* data, std::uint64_t bytes) {
  Copy copy = std::make_unique_for_overwrite<std::byte[]>(bytes);
  place(copy.get(), data, bytes);
  return copy;
}

bool is_all_to_all_in_place(const rw_op& op) {
  return is_all_to_all(op.kind) && op.input.data == op.output.data && op.input.count > 0;
}

// What arrives would overwrite parts that are not due to leave yet.
bool shifts_parts_in_place(const rw_op& op) {
  return op.kind == RW_OP_ALL_TO_ALL_V && is_all_to_all_in_place(op) &&
         !std::equal(op.input_counts, op.input_counts + op.part_count, op.output_counts);
}

bool order_matters(const rw_op& op) {
  return reduces(op.kind) && op.input.dtype >= RW_FLOAT16 && op.input.dtype <= RW_FLOAT64;
}

}  // namespace

Collectives::Collectives(Comm& comm)
    : comm_(comm),
      signatures_(comm),
      neighbourhood_(comm.transport(), comm.group(), comm.rank()),
      round_(comm.transport(), tag_on(Channel::collective)),
      envelope_(comm.rank(), comm.size()) {}

[[gnu::flatten]] Collectives::Start Collectives::try_start(const rw_op& op) {
  if (!neighbourhood_.is_whole_group() || shifts_parts_in_place(op)) return Start::none;
  start_shared(op, Collective::of(op));
  if (neighbourhood_.is_running() || neighbourhood_.disagreed()) return Start::begun;
  signatures_.record_agreed(op);
  return Start::ended;
}

void Collectives::start_shared(const rw_op& op, const Collective& call) {
  // Shared memory has no messages whose lengths would show that ranks are out of step.
  const Digest digest =
      comm_.job().checks ? digest_of(op, comm_.rank()) : outline_of(op, comm_.rank());
  neighbourhood_.start(call, &digest, divisor_of(op));
}

Task Collectives::finish_shared(const rw_op& op, Collective call) {
  co_await neighbourhood_.end();
  if (!neighbourhood_.disagreed()) {
    signatures_.record_agreed(op);
    co_return;
  }
  round_.serve(op);
  co_await signatures_.explain(round_, op);
  // Calls can match although their digests differ, as a squeezed shape and an unsqueezed one do.
  co_await neighbourhood_.run(call, divisor_of(op));
}

int Collectives::divisor_of(const rw_op& op) const {
  return op.reduce == RW_AVG ? comm_.size() : 1;
}

Task Collectives::run(const rw_op& op) {
  comm_.transport().throw_if_failed();
  round_.serve(op);
  if (neighbourhood_.needs_survey()) co_await neighbourhood_.survey(round_);
  Collective call = Collective::of(op);
  Copy input;
  if (shifts_parts_in_place(op)) {
    input = copy_of(call.input, call.input_bytes);
    call.input = input.get();
  }
  if (neighbourhood_.is_whole_group()) {
    start_shared(op, call);
    co_await finish_shared(op, call);
  } else {
    co_await run_by_messages(op, call);
  }
}

Task Collectives::run_by_messages(const rw_op& op, Collective call) {
  const Job& job = comm_.job();
  Transport& transport = comm_.transport();
  call.in_rank_order = job.reproducible && order_matters(op);
  rw_op plain = op;
  plain.input.data = const_cast<std::byte*>(call.input);
  if (op.reduce == RW_AVG) plain.reduce = RW_SUM;
  transport.throw_if_failed();
  const auto is_native = transport.plugin().is_native;
  const bool in_plugin = comm_.size() > 1 && !job.compose_all && !call.in_rank_order &&
                         is_native != nullptr && is_native(transport.group(), &plain) != 0;
  const Team everyone{round_, scratch_, comm_.rank(), comm_.size(), {}};
  std::optional<Levels> levels;
  if (neighbourhood_.hosts() != nullptr) levels.emplace(everyone, neighbourhood_);

  const Digest digest = digest_of(op, comm_.rank());
  envelope_.pack(call, job.checks ? &digest : nullptr);
  bool is_delivered = false;
  if (job.checks || (op.kind == RW_OP_BARRIER && !in_plugin)) {
    Task exchange = levels ? envelope_.exchange(*levels) : envelope_.exchange(everyone);
    co_await std::move(exchange);
    if (envelope_.agreed()) {
      signatures_.record_agreed(op);
    } else {
      co_await signatures_.explain(round_, op);
    }
    is_delivered = op.kind == RW_OP_BARRIER || (envelope_.agreed() && envelope_.carries_data());
  }
  if (is_delivered) {
    envelope_.unpack();
  } else if (in_plugin) {
    co_await run_in_plugin(plain);
  } else if (levels && gains_from_levels(levels->hosts, call)) {
    co_await compose_in_levels(*levels, call);
  } else {
    co_await compose(everyone, call);
  }
  if (op.reduce == RW_AVG) divide(op.output.dtype, op.output.data, op.output.count, comm_.size());
}

Task Collectives::run_in_plugin(rw_op& plain) {
  Copy input;
  if (is_all_to_all_in_place(plain)) {
    input = copy_of(plain.input.data, size_in_bytes(plain.input));
    plain.input.data = input.get();
  }
  round_.add(plain);
  co_await round_.run();
}

}  // namespace rw

#include "engine/data.hpp"

#include "analysis/findings.hpp"
#include "analysis/matching.hpp"
#include "kernels/reduce.hpp"
#include "support/parts.hpp"
#include "support/prefetch.hpp"

namespace rw::sim {
namespace {

using Ops = std::span<const OpPtr>;

const Payload& input_of(const Op& op) {
  static const Payload nothing;
  return op.input ? *op.input : nothing;
}

Parts input_parts(const Op& op, Ops ops) {
  const std::uint64_t size = op.call.type.size;
  return {op.call.input_counts(), op.memory.input.size() / size, static_cast<int>(ops.size()),
          size};
}

// What stays in the cache while every rank's share is added to it.
constexpr std::size_t piece_bytes = 16384;

// Goes on from where `reduce_so_far` got to.
SharedPayload combine(Meeting& meeting) {
  const Ops ops = meeting.ops;
  const Call& call = ops.front()->call;
  const Payload& first = input_of(*ops.front());
  std::shared_ptr<Payload> result = meeting.partial ? std::move(meeting.partial) : make_payload();
  result->bytes.resize(first.bytes.size());
  for (std::size_t at = 0; at < first.bytes.size(); at += piece_bytes) {
    const std::size_t bytes = std::min(piece_bytes, first.bytes.size() - at);
    const std::uint64_t count = bytes / call.type.size;
    std::byte* values = &result->bytes[at];
    if (meeting.reduced == 0) std::copy_n(&first.bytes[at], bytes, values);
    for (std::size_t rank = std::max<std::size_t>(meeting.reduced, 1); rank < ops.size(); ++rank) {
      if (rank + 2 < ops.size())
        prefetch(&ops[rank + 2]->input->bytes[at], std::min<std::size_t>(bytes, 256));
      reduce(call.type.dtype, call.reduce, values, values, &ops[rank]->input->bytes[at], count);
    }
    if (call.reduce == RW_AVG) divide(call.type.dtype, values, count, static_cast<int>(ops.size()));
  }
  return result;
}

SharedPayload concatenate(Ops ops) {
  auto result = make_payload();
  std::size_t bytes = 0;
  for (const OpPtr& op : ops) bytes += op->memory.input.size();
  result->bytes.reserve(bytes);
  for (const OpPtr& op : ops) result->append(input_of(*op), 0, op->memory.input.size());
  return result;
}

// Gives each rank its part of `whole`, after what it already has.
void deal(const Payload& whole, const Parts& parts, std::vector<Payload>& hands) {
  for (int rank = 0; rank < static_cast<int>(hands.size()); ++rank) {
    hands[static_cast<std::size_t>(rank)].append(whole, parts.offset(rank), parts.size(rank));
  }
}

void distribute(Meeting& meeting, const Op& root) {
  const Ops ops = meeting.ops;
  const rw_op_kind kind = root.call.kind;
  std::vector<Payload> hands(ops.size());
  for (std::size_t rank = 0; rank < ops.size(); ++rank) {
    hands[rank].bytes.reserve(ops[rank]->memory.output.size());
  }
  if (is_all_to_all(kind)) {
    for (const OpPtr& op : ops) deal(input_of(*op), input_parts(*op, ops), hands);
  } else if (reduces(kind)) {
    deal(*combine(meeting), input_parts(root, ops), hands);
  } else {
    deal(input_of(root), input_parts(root, ops), hands);
  }
  for (std::size_t rank = 0; rank < ops.size(); ++rank) {
    ops[rank]->output = make_payload(std::move(hands[rank]));
  }
}

std::string describe_marks(const Op& op) {
  if (op.input->wholly_marked()) return "all never written";
  const std::uint64_t size = op.call.type.size;
  const Mark& first = op.input->marks.front();
  const std::uint64_t begin = first.offset / size;
  const std::uint64_t last = (first.offset + first.length - 1) / size;
  return fmt::format(
      "{}{} never written",
      begin == last ? fmt::format("element {}", begin) : fmt::format("elements {}-{}", begin, last),
      op.input->marks.size() > 1 ? " and others" : "");
}

}  // namespace

void read_input(Op& op) {
  auto patched = make_payload(*op.input);
  for (auto source = op.sources.rbegin(); source != op.sources.rend(); ++source) {
    const Op& writer = **source;
    for (const Range written : writer.memory.written) {
      const Range common = written & op.memory.input;
      if (common.empty() || !writer.output) continue;
      patched->overwrite(common.begin - op.memory.input.begin, *writer.output,
                         common.begin - writer.memory.output.begin, common.size());
    }
  }
  op.input = std::move(patched);
  op.sources.clear();
}

void reduce_so_far(Meeting& meeting) {
  const Call& call = *meeting.first_call;
  if (!meeting.is_uniform || is_uneven(call.kind)) return;  // their lengths may differ
  for (; meeting.reduced < meeting.ops.size(); ++meeting.reduced) {
    const Op* next = meeting.ops[meeting.reduced].get();
    if (next == nullptr || !next->started || !next->input) return;
    const auto& share = next->input->bytes;
    if (meeting.reduced == 0) {
      if (share.size() > piece_bytes) return;
      meeting.partial = make_payload();
      meeting.partial->bytes.append(share.begin(), share.end());
    } else {
      std::byte* values = meeting.partial->bytes.data();
      const std::uint64_t parts = scatters(call.kind) ? meeting.ops.size() : 1;
      reduce(call.type.dtype, call.reduce, values, values, share.data(), call.count * parts);
    }
  }
}

std::optional<Finding> find_unwritten(const Group& group, Ops ops) {
  std::vector<Finding::Call> rows;
  const Op* first = nullptr;
  for (const OpPtr& op : ops) {
    if (!op->input || op->input->marks.empty() || op->call.bookkeeping) continue;
    if (group.sees_use && !reduces(op->call.kind)) continue;
    if (first == nullptr) first = op.get();
    rows.push_back(row(op->world_rank, op->call));
    rows.back().detail += ": " + describe_marks(*op);
  }
  if (first == nullptr) return std::nullopt;

  const Call& call = first->call;
  const bool sends_nothing_else =
      (call.kind == RW_OP_SEND || call.kind == RW_OP_BROADCAST) && first->input->wholly_marked();
  const std::string what =
      call.kind == RW_OP_SEND ? "a send" : describe_collective(group.identity, call);
  Finding finding = make_finding(
      FindingKind::uninitialized_data,
      reduces(call.kind) ? "never-written memory, or values computed from it, enter " + what
                         : "never-written memory is moved by " + what,
      std::move(rows));
  const Mark& mark = first->input->marks.front();
  finding.origin = {mark.rank, std::string(or_empty(mark.allocation.file)),
                    static_cast<int>(mark.allocation.line)};
  if (reduces(call.kind) || sends_nothing_else) {
    finding.notes.emplace_back(
        "a real backend would succeed, with whatever the memory held before");
  } else {
    finding.severity = Severity::warning;
    finding.notes.emplace_back("this is harmless if it is padding that no rank uses");
  }
  return finding;
}

void compute_outputs(Meeting& meeting) {
  const Ops ops = meeting.ops;
  if (meeting.is_transfer) {
    ops[1]->output = ops[0]->input;
    return;
  }
  const Op& root = *ops[static_cast<std::size_t>(ops.front()->call.peer)];
  const rw_op_kind kind = root.call.kind;
  const auto has_output = [](const OpPtr& op) { return !op->memory.output.empty(); };
  if (kind == RW_OP_BARRIER || std::none_of(ops.begin(), ops.end(), has_output)) return;
  if (scatters(kind) || is_all_to_all(kind)) return distribute(meeting, root);
  if (kind == RW_OP_BROADCAST) {
    meeting.output = root.input;
  } else {
    meeting.output = reduces(kind) ? combine(meeting) : concatenate(ops);
  }
}

}  // namespace rw::sim

#include "plan.hpp"

#include <numeric>

#include "values.hpp"

namespace rw::conform {
namespace {

using Counts = std::vector<std::uint64_t>;

bool is_uneven(rw_op_kind kind) { return kind >= RW_OP_GATHER_V && kind <= RW_OP_ALL_TO_ALL_V; }

/// The parts of one buffer. In an all-to-all, `owner` is the rank whose input it is.
Counts parts(const Call& call, int owner = 0) {
  Counts counts(call.ranks, call.count);
  if (!is_uneven(call.kind) || call.count == 0) return counts;
  for (int part = 0; part < call.ranks; ++part) {
    const bool empty = (call.variant + 2 * owner + part) % 4 == 0;
    counts[part] = empty ? 0 : call.count + (owner + 2 * part) % 5;
  }
  return counts;
}

std::uint64_t start_of(const Counts& counts, int part) {
  return std::accumulate(counts.begin(), counts.begin() + part, std::uint64_t{0});
}

Plan gathering(const Call& call, int rank, bool receives) {
  const Counts counts = parts(call);
  Plan plan{.input_count = counts[rank], .has_output = receives};
  if (!receives) return plan;
  for (int from = 0; from < call.ranks; ++from) plan.output.push_back({from, 0, counts[from]});
  plan.output_counts = counts;
  plan.input_offset = start_of(counts, rank);
  return plan;
}

Plan scattering(const Call& call, int rank, int source) {
  const Counts counts = parts(call);
  Plan plan{.output = {{source, start_of(counts, rank), counts[rank]}}};
  if (source != rank && source != Values::combined) return plan;
  plan.input_count = start_of(counts, call.ranks);
  plan.input_counts = counts;
  plan.output_offset = start_of(counts, rank);
  return plan;
}

Plan exchanging(const Call& call, int rank) {
  Plan plan{.input_counts = parts(call, rank)};
  plan.input_count = start_of(plan.input_counts, call.ranks);
  for (int from = 0; from < call.ranks; ++from) {
    const Counts theirs = parts(call, from);
    plan.output.push_back({from, start_of(theirs, rank), theirs[rank]});
    plan.output_counts.push_back(theirs[rank]);
  }
  return plan;
}

Plan whole(const Call& call, int source, bool gives) {
  return {.input_count = gives ? call.count : 0, .output = {{source, 0, call.count}}};
}

}  // namespace

std::uint64_t Plan::output_count() const {
  std::uint64_t count = 0;
  for (const Piece& piece : output) count += piece.count;
  return count;
}

Plan plan_for(const Call& call, int rank) {
  const bool is_root = rank == call.root;
  switch (call.kind) {
    case RW_OP_SEND:
      return whole(call, (rank + call.ranks - call.root) % call.ranks, true);
    case RW_OP_BROADCAST:
      return whole(call, call.root, is_root);
    case RW_OP_REDUCE:
      if (!is_root) return {.input_count = call.count, .has_output = false};
      [[fallthrough]];
    case RW_OP_ALL_REDUCE:
      return whole(call, Values::combined, true);
    case RW_OP_GATHER:
    case RW_OP_GATHER_V:
      return gathering(call, rank, is_root);
    case RW_OP_ALL_GATHER:
    case RW_OP_ALL_GATHER_V:
      return gathering(call, rank, true);
    case RW_OP_SCATTER:
    case RW_OP_SCATTER_V:
      return scattering(call, rank, call.root);
    case RW_OP_REDUCE_SCATTER:
    case RW_OP_REDUCE_SCATTER_V:
      return scattering(call, rank, Values::combined);
    default:
      return exchanging(call, rank);
  }
}

}  // namespace rw::conform

#include "compose/levels.hpp"

#include "compose/moves.hpp"
#include "compose/reductions.hpp"

namespace rw {
namespace {

// One part for each host, of those of its ranks, which are consecutive.
Cuts by_host(const Levels& levels, const Cuts& parts) {
  const Hosts& hosts = levels.hosts;
  return {hosts.count(), [&](int host) {
            const int end =
                host + 1 < hosts.count() ? hosts.leader(host + 1) : levels.everyone.size;
            return parts.size(hosts.leader(host), end - hosts.leader(host));
          }};
}

Task broadcast_in_levels(const Levels& levels, const Collective& call) {
  const int source = levels.hosts.of(call.root);
  const bool has_root = source == levels.leaders.rank;
  Collective step = call;
  if (has_root) {
    step.root = levels.hosts.local_rank(call.root);
    co_await levels.host.run(step);
  }
  step = call.as(RW_OP_BROADCAST, call.output, call.output, call.output_bytes, source);
  if (levels.leads) co_await broadcast(levels.leaders, step);
  step.root = 0;
  if (!has_root) co_await levels.host.run(step);
}

Task all_reduce_in_levels(const Levels& levels, const Collective& call) {
  Collective step = call.as(RW_OP_REDUCE, call.input, call.output, call.input_bytes);
  co_await levels.host.run(step);
  step = call.as(RW_OP_ALL_REDUCE, call.output, call.output, call.input_bytes);
  if (levels.leads) co_await all_reduce(levels.leaders, step);
  step.kind = RW_OP_BROADCAST;
  co_await levels.host.run(step);
}

Task reduce_in_levels(const Levels& levels, const Collective& call) {
  const Team& everyone = levels.everyone;
  const int target = levels.hosts.of(call.root);
  const int courier = levels.hosts.leader(target);
  for (std::uint64_t at = 0; at < call.input_bytes; at += Scratch::area_bytes) {
    const std::uint64_t bytes = stretch(call.input_bytes, at, Scratch::area_bytes);
    std::byte* sum = nullptr;
    if (levels.leads) {
      sum = everyone.rank == call.root ? call.output + at : everyone.scratch.for_host();
    }
    Collective step = call.as(RW_OP_REDUCE, call.input + at, sum, bytes);
    co_await levels.host.run(step);
    step = call.as(RW_OP_REDUCE, sum, sum, bytes, target);
    if (levels.leads) co_await reduce_to_root(levels.leaders, step);
    if (courier == call.root) continue;
    if (everyone.rank == courier) everyone.send(call.root, sum, bytes);
    if (everyone.rank == call.root) everyone.recv(courier, call.output + at, bytes);
    co_await everyone.run();
  }
}

Task all_gather_in_levels(const Levels& levels, const Collective& call) {
  const Cuts parts = Cuts::of_output(call, levels.everyone.size);
  const Cuts blocks = by_host(levels, parts);
  Collective step = call;
  step.kind = is_uneven(call.kind) ? RW_OP_GATHER_V : RW_OP_GATHER;
  step.output += blocks.offset(levels.leaders.rank);
  step.output_bytes = blocks.size(levels.leaders.rank);
  if (is_uneven(call.kind)) step.output_counts += levels.hosts.neighbours.front();
  co_await levels.host.run(step);
  if (levels.leads) co_await all_gather(levels.leaders, step.output, call.output, blocks);
  step = call.as(RW_OP_BROADCAST, call.output, call.output, call.output_bytes);
  co_await levels.host.run(step);
}

// Hands out `bytes` of this host's results, which begin at `first` of the input and lie in `sums`.
Task deal(const Levels& levels, const Collective& call, const Cuts& parts, const std::byte* sums,
          std::uint64_t first, std::uint64_t bytes) {
  const auto overlap = [&](int rank) {
    const std::uint64_t begin = std::max(first, parts.offset(rank));
    return stretch(std::min(first + bytes, parts.offset(rank + 1)), begin, bytes);
  };
  SmallVector<std::uint64_t, 16> counts;
  for (const int neighbour : levels.hosts.neighbours) counts.push_back(overlap(neighbour));
  const int rank = levels.everyone.rank;
  Collective step{.kind = RW_OP_SCATTER_V, .input = sums, .output_bytes = overlap(rank)};
  if (step.output_bytes > 0) {
    step.output = call.output + (std::max(first, parts.offset(rank)) - parts.offset(rank));
  }
  if (levels.leads) step.input_counts = counts.data();
  co_await levels.host.run(step);
}

// Takes a piece of every host's block at a time, so that all the leaders are receiving.
Task reduce_scatter_in_levels(const Levels& levels, const Collective& call) {
  const Team& leaders = levels.leaders;
  const Cuts parts = Cuts::of_input(call, levels.everyone.size);
  const Cuts blocks = by_host(levels, parts);
  const std::uint64_t piece = share_of(Scratch::area_bytes, leaders.size);
  std::byte* sums = levels.leads ? leaders.scratch.for_host() : nullptr;
  for (std::uint64_t at = 0; at < blocks.longest(); at += piece) {
    const Cuts pieces(leaders.size,
                      [&](int host) { return stretch(blocks.size(host), at, piece); });
    const auto sum_for = [&](int host) {
      return levels.leads ? sums + pieces.offset(host) : nullptr;
    };
    for (int host = 0; host < leaders.size; ++host) {
      if (pieces.size(host) == 0) continue;
      const Collective step = call.as(RW_OP_REDUCE, call.input + blocks.offset(host) + at,
                                      sum_for(host), pieces.size(host));
      co_await levels.host.run(step);
    }
    const Collective step = call.as(RW_OP_REDUCE_SCATTER, sums, sum_for(leaders.rank), 0);
    if (levels.leads) co_await reduce_scatter(leaders, step, pieces);
    co_await deal(levels, call, parts, step.output, blocks.offset(leaders.rank) + at,
                  pieces.size(leaders.rank));
  }
}

}  // namespace

bool gains_from_levels(const Hosts& hosts, const Collective& call) {
  if (call.in_rank_order) return false;
  switch (call.kind) {
    case RW_OP_BROADCAST:
    case RW_OP_REDUCE:
    case RW_OP_ALL_REDUCE:
      return true;
    case RW_OP_ALL_GATHER:
    case RW_OP_ALL_GATHER_V:
    case RW_OP_REDUCE_SCATTER:
    case RW_OP_REDUCE_SCATTER_V:
      return hosts.are_consecutive;
    default:
      return false;
  }
}

Task compose_in_levels(const Levels& levels, const Collective& call) {
  if (call.kind == RW_OP_BROADCAST) return broadcast_in_levels(levels, call);
  if (call.kind == RW_OP_REDUCE) return reduce_in_levels(levels, call);
  if (call.kind == RW_OP_ALL_REDUCE) return all_reduce_in_levels(levels, call);
  return gathers(call.kind) ? all_gather_in_levels(levels, call)
                            : reduce_scatter_in_levels(levels, call);
}

}  // namespace rw

#include "compose/reductions.hpp"

#include "compose/doubling.hpp"
#include "compose/moves.hpp"

namespace rw {
namespace {

constexpr std::uint64_t ring_segment_bytes = 512 * kibibyte;
constexpr std::uint64_t most_for_direct = 256 * kibibyte;  // of a part
constexpr std::uint64_t most_for_tree = 256 * kibibyte;

std::uint64_t direct_piece_bytes(const Team& team) {
  return share_of(Scratch::area_bytes, team.size);
}

// Every rank sends each part straight to its owner, which can then combine in rank order.
Task direct_reduce_scatter(const Team& team, const Collective& call, const Cuts& parts) {
  const std::uint64_t piece = direct_piece_bytes(team);
  std::byte* transit = team.scratch.for_transit();
  for (std::uint64_t at = 0; at < parts.longest(); at += piece) {
    const std::uint64_t bytes = stretch(parts.size(team.rank), at, piece);
    const auto arrived = [&](int from) { return transit + static_cast<unsigned>(from) * bytes; };
    for (int distance = 1; distance < team.size; ++distance) {
      const int from = team.ahead(-distance);
      const int to = team.ahead(distance);
      team.recv(from, arrived(from), bytes);
      if (at >= parts.size(to)) continue;
      team.send(to, call.input + parts.offset(to) + at, stretch(parts.size(to), at, piece));
    }
    co_await team.run();
    if (bytes == 0) continue;
    const std::byte* own = call.input + parts.offset(team.rank) + at;
    call.fold(call.output + at, bytes, team.size, [&](int from) -> const std::byte* {
      return from == team.rank ? own : arrived(from);
    });
  }
}

// Partial results travel round the ring. Two segments take turns, so that one is on its way while
// the other is being added to.
Task ring_reduce_scatter(const Team& team, const Collective& call, const Cuts& parts) {
  const std::uint64_t segment =
      std::min(ring_segment_bytes, divide_up(parts.longest(), 2 * 64) * 64);
  std::byte* transit = team.scratch.for_transit();
  std::array<std::byte*, 3> buffers{transit, transit + segment, transit + 2 * segment};
  struct Sum {
    std::byte* out = nullptr;
    const std::byte* arrived = nullptr;
    const std::byte* own = nullptr;
    std::uint64_t bytes = 0;
  } due;
  for (std::uint64_t pair = 0; pair < parts.longest(); pair += 2 * segment) {
    for (int turn = 0; turn < 2 * (team.size - 1); ++turn) {
      const int step = turn / 2;
      const std::uint64_t at = pair + static_cast<unsigned>(turn % 2) * segment;
      const int leaving = team.ahead(-step - 1);
      const int arriving = team.ahead(-step - 2);
      const auto [free, summed, being_summed] = buffers;
      const std::uint64_t bytes = stretch(parts.size(arriving), at, segment);
      team.recv(team.ahead(-1), free, bytes);
      if (at < parts.size(leaving)) {
        team.send(team.ahead(1), step == 0 ? call.input + parts.offset(leaving) + at : summed,
                  stretch(parts.size(leaving), at, segment));
      }
      team.round.post();
      if (due.bytes > 0) call.combine(due.out, due.arrived, due.own, due.bytes);
      due.bytes = bytes;
      if (bytes > 0) {
        due.out = arriving == team.rank ? call.output + at : free;
        due.arrived = free;
        due.own = call.input + parts.offset(arriving) + at;
      }
      buffers = {summed, being_summed, free};
      co_await team.run();
    }
  }
  if (due.bytes > 0) call.combine(due.out, due.arrived, due.own, due.bytes);
}

Task doubling_all_reduce(const Team& team, const Collective& call) {
  return recursive_doubling(team, call.input, call.output, team.scratch.for_transit(),
                            call.input_bytes,
                            [&call](std::byte* out, const std::byte* a, const std::byte* b) {
                              call.combine(out, a, b, call.input_bytes);
                            });
}

// Partners halve what they are responsible for until each has one part, and then double it back.
Task halve_and_double(const Team& team, const Collective& call, std::uint64_t at,
                      std::uint64_t bytes) {
  const Hypercube cube(team);
  const std::byte* input = call.input + at;
  std::byte* output = call.output + at;
  if (cube.sits_out) {
    team.send(team.rank - 1, input, bytes);
    co_await team.run();
    team.recv(team.rank - 1, output, bytes);
    co_await team.run();
    co_return;
  }
  std::byte* arrived = team.scratch.for_transit();
  if (cube.stands_in) {
    team.recv(team.rank + 1, arrived, bytes);
    co_await team.run();
    call.combine(output, std::exchange(input, output), arrived, bytes);
  }
  const Cuts parts(bytes, call.element_size, cube.size);
  for (int bit = cube.size / 2; bit > 0; bit /= 2, input = output) {
    const int kept = cube.corner & -bit;
    team.recv(cube.across(bit), arrived, parts.size(kept, bit));
    team.send(cube.across(bit), input + parts.offset(kept ^ bit), parts.size(kept ^ bit, bit));
    co_await team.run();
    const std::uint64_t offset = parts.offset(kept);
    call.combine(output + offset, input + offset, arrived, parts.size(kept, bit));
  }
  for (int bit = 1; bit < cube.size; bit *= 2) {
    const int held = cube.corner & -bit;
    team.recv(cube.across(bit), output + parts.offset(held ^ bit), parts.size(held ^ bit, bit));
    team.send(cube.across(bit), output + parts.offset(held), parts.size(held, bit));
    co_await team.run();
  }
  if (cube.stands_in) team.send(team.rank + 1, output, bytes);
  co_await team.run();
}

Task halving_all_reduce(const Team& team, const Collective& call) {
  for (std::uint64_t at = 0; at < call.input_bytes; at += Scratch::area_bytes) {
    co_await halve_and_double(team, call, at, stretch(call.input_bytes, at, Scratch::area_bytes));
  }
}

Task scattered_all_reduce(const Team& team, const Collective& call) {
  const Cuts parts = Cuts::of_input(call, team.size);
  Collective own = call;
  own.output += parts.offset(team.rank);
  co_await reduce_scatter(team, own, parts);
  co_await all_gather(team, own.output, call.output, parts);
}

Task tree_reduce(const Team& team, const Collective& call) {
  const int depth = team.ahead(-call.root);  // the distance from the root
  const std::byte* so_far = call.input;
  for (int bit = 1; bit < team.size; bit *= 2) {
    if ((depth & bit) != 0) {
      team.send(team.ahead(-bit), so_far, call.input_bytes);
      co_await team.run();
      co_return;
    }
    if (depth + bit >= team.size) continue;
    std::byte* arrived = team.scratch.for_transit();
    std::byte* sum = depth == 0 ? call.output : arrived + most_for_tree;
    team.recv(team.ahead(bit), arrived, call.input_bytes);
    co_await team.run();
    call.combine(sum, std::exchange(so_far, sum), arrived, call.input_bytes);
  }
}

Task scattered_reduce(const Team& team, const Collective& call) {
  const std::uint64_t window = Scratch::area_bytes * static_cast<unsigned>(team.size);
  const bool is_root = team.rank == call.root;
  for (std::uint64_t at = 0; at < call.input_bytes; at += window) {
    const Cuts parts(stretch(call.input_bytes, at, window), call.element_size, team.size);
    std::byte* whole = is_root ? call.output + at : nullptr;
    std::byte* own = is_root ? whole + parts.offset(team.rank) : team.scratch.for_own_part();
    const Collective reduction = call.as(RW_OP_REDUCE_SCATTER, call.input + at, own, 0);
    co_await reduce_scatter(team, reduction, parts);
    const Collective delivery = call.as(RW_OP_GATHER, own, whole, parts.size(team.rank), call.root);
    co_await gather(team, delivery, parts);
  }
}

}  // namespace

Task reduce_scatter(const Team& team, const Collective& call, const Cuts& parts) {
  const bool is_short = parts.longest() <= std::min(most_for_direct, direct_piece_bytes(team));
  return is_short || call.in_rank_order ? direct_reduce_scatter(team, call, parts)
                                        : ring_reduce_scatter(team, call, parts);
}

Task all_reduce(const Team& team, const Collective& call) {
  if (call.in_rank_order) return scattered_all_reduce(team, call);
  const auto ranks = static_cast<unsigned>(team.size);
  // With two ranks, doubling sends no more than the others do.
  const std::uint64_t most_for_doubling = (ranks == 2 ? 256 : 32) * kibibyte;
  if (call.input_bytes <= most_for_doubling) return doubling_all_reduce(team, call);
  // Without a power of two, halving sends the whole buffer twice more.
  const std::uint64_t least_part_for_ring = std::has_single_bit(ranks) ? mebibyte : 128 * kibibyte;
  return call.input_bytes / ranks < least_part_for_ring ? halving_all_reduce(team, call)
                                                        : scattered_all_reduce(team, call);
}

Task reduce_to_root(const Team& team, const Collective& call) {
  return call.input_bytes <= most_for_tree && !call.in_rank_order ? tree_reduce(team, call)
                                                                  : scattered_reduce(team, call);
}

}  // namespace rw

#include "compose/moves.hpp"

#include <bit>

namespace rw {
namespace {

constexpr std::uint64_t chain_segment_bytes = 256 * kibibyte;
constexpr std::uint64_t least_part_for_ring = 128 * kibibyte;
constexpr int most_partners_at_once = 32;

Task tree_broadcast(const Team& team, const Collective& call) {
  const int depth = team.ahead(-call.root);  // the distance from the root
  int holders = 1;
  if (depth > 0) {
    holders = static_cast<int>(std::bit_floor(static_cast<unsigned>(depth)));
    team.recv(team.ahead(-holders), call.output, call.output_bytes);
    co_await team.run();
    holders *= 2;
  }
  for (; depth + holders < team.size; holders *= 2) {
    team.send(team.ahead(holders), call.output, call.output_bytes);
    co_await team.run();
  }
}

// Each rank passes one segment on while it receives the next, so the data leaves the root once.
Task chain_broadcast(const Team& team, const Collective& call) {
  constexpr std::uint64_t segment = chain_segment_bytes;
  const int depth = team.ahead(-call.root);
  for (std::uint64_t at = 0; at < call.output_bytes + segment; at += segment) {
    if (depth > 0 && at < call.output_bytes) {
      team.recv(team.ahead(-1), call.output + at, stretch(call.output_bytes, at, segment));
    }
    if (depth + 1 < team.size && at > 0) {
      const std::uint64_t held = at - segment;
      team.send(team.ahead(1), call.output + held, stretch(call.output_bytes, held, segment));
    }
    co_await team.run();
  }
}

// A rank holds the parts from its own onwards, round the ring, and doubles them in each round.
Task doubling_all_gather(const Team& team, std::byte* output, const Cuts& parts) {
  for (int held = 1; held < team.size; held *= 2) {
    const int count = std::min(held, team.size - held);
    const auto for_each_run = [&](int first, auto transfer) {
      const int before_end = std::min(count, team.size - first);
      transfer(output + parts.offset(first), parts.size(first, before_end));
      transfer(output, parts.size(0, count - before_end));
    };
    for_each_run(team.ahead(held), [&](std::byte* data, std::uint64_t bytes) {
      team.recv(team.ahead(held), data, bytes);
    });
    for_each_run(team.rank, [&](const std::byte* data, std::uint64_t bytes) {
      team.send(team.ahead(-held), data, bytes);
    });
    co_await team.run();
  }
}

Task ring_all_gather(const Team& team, std::byte* output, const Cuts& parts) {
  for (int step = 0; step + 1 < team.size; ++step) {
    const int passed_on = team.ahead(-step);
    const int arriving = team.ahead(-step - 1);
    team.recv(team.ahead(-1), output + parts.offset(arriving), parts.size(arriving));
    team.send(team.ahead(1), output + parts.offset(passed_on), parts.size(passed_on));
    co_await team.run();
  }
}

}  // namespace

Task broadcast(const Team& team, const Collective& call) {
  if (team.rank == call.root) place(call.output, call.input, call.output_bytes);
  const bool fills_chain =
      team.size > 2 && call.output_bytes >= chain_segment_bytes * static_cast<unsigned>(team.size);
  return fills_chain ? chain_broadcast(team, call) : tree_broadcast(team, call);
}

Task scatter(const Team& team, const Collective& call, const Cuts& parts) {
  if (team.rank != call.root) {
    team.recv(call.root, call.output, call.output_bytes);
  } else {
    place(call.output, call.input + parts.offset(team.rank), call.output_bytes);
    for (int distance = 1; distance < team.size; ++distance) {
      const int peer = team.ahead(distance);
      team.send(peer, call.input + parts.offset(peer), parts.size(peer));
    }
  }
  co_await team.run();
}

Task gather(const Team& team, const Collective& call, const Cuts& parts) {
  if (team.rank != call.root) {
    team.send(call.root, call.input, call.input_bytes);
  } else {
    place(call.output + parts.offset(team.rank), call.input, call.input_bytes);
    for (int distance = 1; distance < team.size; ++distance) {
      const int peer = team.ahead(distance);
      team.recv(peer, call.output + parts.offset(peer), parts.size(peer));
    }
  }
  co_await team.run();
}

Task all_gather(const Team& team, const std::byte* own, std::byte* output, const Cuts& parts) {
  place(output + parts.offset(team.rank), own, parts.size(team.rank));
  const bool is_long = parts.total() >= least_part_for_ring * static_cast<unsigned>(team.size);
  return is_long ? ring_all_gather(team, output, parts) : doubling_all_gather(team, output, parts);
}

// Ranks whose numbers have the same sum are partners at the same time, so a piece can be set aside
// just before its replacement arrives. All cut alike, as any of them may be working in place.
Task all_to_all(const Team& team, const Collective& call, const Cuts& sent, const Cuts& wanted) {
  place(call.output + wanted.offset(team.rank), call.input + sent.offset(team.rank),
        std::min(sent.size(team.rank), wanted.size(team.rank)));
  const std::uint64_t piece =
      share_of(Scratch::area_bytes, std::min(most_partners_at_once, team.size - 1));
  const std::uint64_t longest = std::max(sent.longest(), wanted.longest());
  const bool in_place = call.input == call.output && longest > 0;
  for (int first = 0; first < team.size; first += most_partners_at_once) {
    for (std::uint64_t at = 0; at < longest; at += piece) {
      std::byte* aside = in_place ? team.scratch.for_transit() : nullptr;
      for (int sum = first; sum < std::min(first + most_partners_at_once, team.size); ++sum) {
        const int peer = (sum - team.rank + team.size) % team.size;
        if (peer == team.rank) continue;
        if (const std::uint64_t bytes = stretch(wanted.size(peer), at, piece)) {
          team.recv(peer, call.output + wanted.offset(peer) + at, bytes);
        }
        if (const std::uint64_t bytes = stretch(sent.size(peer), at, piece)) {
          const void* data = call.input + sent.offset(peer) + at;
          if (in_place) data = std::memcpy(std::exchange(aside, aside + bytes), data, bytes);
          team.send(peer, data, bytes);
        }
      }
      co_await team.run();
    }
  }
}

}  // namespace rw

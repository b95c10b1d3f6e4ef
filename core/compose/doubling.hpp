// Algorithms whose ranks pair up across one bit of their numbers in each round.
#pragma once

#include <bit>

#include "compose/team.hpp"

namespace rw {

/// Makes a power of two of any number of ranks: in as many pairs as that takes, the second rank
/// hands its input to the first and waits for the result.
struct Hypercube {
  explicit Hypercube(const Team& team)
      : size(static_cast<int>(std::bit_floor(static_cast<unsigned>(team.size)))),
        pairs(team.size - size),
        sits_out(team.rank < 2 * pairs && team.rank % 2 == 1),
        stands_in(team.rank < 2 * pairs && team.rank % 2 == 0),
        corner(team.rank < 2 * pairs ? team.rank / 2 : team.rank - pairs) {}

  /// The rank of the team that lies across `bit`.
  [[nodiscard]] int across(int bit) const {
    const int other = corner ^ bit;
    return other < pairs ? 2 * other : other + pairs;
  }

  int size;
  int pairs;
  bool sits_out;
  bool stands_in;
  int corner;
};

/// Leaves every rank's `input` combined in each `output`, which may be the input, in the fewest
/// rounds. Partners both call `combine(out, lower rank's, higher rank's)`, and so get the same
/// bits.
template <class Combine>
Task recursive_doubling(const Team& team, const std::byte* input, std::byte* output,
                        std::byte* arrived, std::uint64_t bytes, Combine combine) {
  const Hypercube cube(team);
  if (cube.sits_out) {
    team.send(team.rank - 1, input, bytes);
    co_await team.run();
    team.recv(team.rank - 1, output, bytes);
    co_await team.run();
    co_return;
  }
  if (cube.stands_in) {
    team.recv(team.rank + 1, arrived, bytes);
    co_await team.run();
    combine(output, std::exchange(input, output), arrived);
  }
  for (int bit = 1; bit < cube.size; bit *= 2, input = output) {
    team.recv(cube.across(bit), arrived, bytes);
    team.send(cube.across(bit), input, bytes);
    co_await team.run();
    const bool is_lower = (cube.corner & bit) == 0;
    combine(output, is_lower ? input : arrived, is_lower ? arrived : input);
  }
  if (cube.stands_in) team.send(team.rank + 1, output, bytes);
  co_await team.run();
}

}  // namespace rw

// How communicators on one device interleave. Two buckets of gradients are summed at once, each on
// a communicator of its own. With --bug a rank starts first whichever it has ready first, which
// works as long as its GPU runs both kernels side by side.
//
//     rankwise sim -n 4 --explore 100 rare_bugs crossed_groups --bug
#pragma once

#include <array>
#include <rankwise/rankwise.hpp>

#include "../example.hpp"

namespace example {

inline void crossed_groups(rankwise::Communicator& comm, bool bug) {
  std::array groups{comm.split(0, 0, {.label = "dense"}).get(),
                    comm.split(0, 0, {.label = "experts"}).get()};
  for (int step = 0; step < 2; ++step) {
    std::array buckets{comm.copy_of(std::vector{1}), comm.copy_of(std::vector{1})};
    const bool experts_are_ready_first = step == 1 && comm.rank() == 1;
    const int first = bug && experts_are_ready_first ? 1 : 0;
    std::array<rankwise::Work, 2> sums;
    for (const int i : {first, 1 - first}) sums[i] = groups[i].all_reduce(buckets[i]);  // bug
    for (rankwise::Work& sum : sums) sum.wait();
    for (const rankwise::Array& bucket : buckets) {
      expect(bucket.to_vector<int>() == std::vector{comm.size()}, "a summed bucket");
    }
  }
}

}  // namespace example

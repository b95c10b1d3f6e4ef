// When `test` turns true. A rank does chores until its all_reduce has ended. With --bug it also
// goes on when the chores run out first, which takes a slow network.
//
//     rankwise sim -n 4 --explore 100 rare_bugs out_of_chores --bug
#pragma once

#include <rankwise/rankwise.hpp>

#include "../example.hpp"

namespace example {

inline void out_of_chores(rankwise::Communicator& comm, bool bug) {
  constexpr int chores = 5;
  rankwise::Array gradient = comm.copy_of(std::vector<float>{1, 2});
  rankwise::Work summing = comm.all_reduce(gradient);  // bug
  for (int chore = 0; chore < chores && !summing.test(); ++chore) {
    // Such as loading a part of the next batch.
  }
  if (!bug) summing.wait();

  const auto ranks = static_cast<float>(comm.size());
  expect(gradient.to_vector<float>() == std::vector{ranks, 2 * ranks}, "the summed gradient");
}

}  // namespace example

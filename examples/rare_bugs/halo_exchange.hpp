// Whether a send is buffered. Pairs of ranks swap the cells at their edge. With --bug both send
// first, which works as long as the backend buffers one of the two sends.
//
//     rankwise sim -n 4 --model ucx --explore 100 rare_bugs halo_exchange --bug
#pragma once

#include <rankwise/rankwise.hpp>

#include "../example.hpp"

namespace example {

inline void halo_exchange(rankwise::Communicator& comm, bool bug) {
  const int partner = comm.rank() ^ 1;
  if (partner == comm.size()) return;
  const rankwise::Array edge = comm.copy_of(std::vector<int>(8, comm.rank()));
  rankwise::Array halo = comm.empty<int>({8});

  const bool sends_first = bug || comm.rank() < partner;
  if (sends_first) comm.send(edge, partner).wait();  // bug
  comm.recv(halo, partner).wait();
  if (!sends_first) comm.send(edge, partner).wait();

  expect(halo.to_vector<int>() == std::vector<int>(8, partner), "the halo");
}

}  // namespace example

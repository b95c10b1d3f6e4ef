// Whether a root runs ahead. Rank 0 broadcasts new weights, and then asks the last rank to evaluate
// them, which looks for such requests between its steps. With --bug rank 0 takes the end of its own
// broadcast to mean that all ranks have the weights.
//
//     rankwise sim -n 4 --model gloo --explore 100 rare_bugs broadcast_as_barrier --bug
#pragma once

#include <rankwise/rankwise.hpp>

#include "../example.hpp"

namespace example {

inline void broadcast_as_barrier(rankwise::Communicator& comm, bool bug) {
  const int evaluator = comm.size() - 1;
  if (evaluator == 0) return;
  rankwise::Array weights = comm.copy_of(std::vector<int>{comm.rank() == 0 ? 2 : 1});
  rankwise::Array wanted = comm.copy_of(std::vector<int>{2});
  const auto evaluate = [&] {
    expect(weights.to_vector<int>() == wanted.to_vector<int>(), "the weights evaluated");
  };

  rankwise::Work request;
  if (comm.rank() == evaluator) {
    request = comm.recv(wanted, 0);
    if (request.test()) evaluate();
  }
  comm.broadcast(weights, 0).wait();  // bug
  if (!bug) comm.barrier().wait();
  if (comm.rank() == 0) comm.send(wanted, evaluator).wait();
  request.wait();
  evaluate();
}

}  // namespace example

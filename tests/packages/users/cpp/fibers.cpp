// A user's unit test, with ranks as fibers: only rank 0 enters the barrier.
#include <iostream>
#include <rankwise/sim.hpp>

int main() {
  const auto report = rankwise::sim::run({.ranks = 3}, [](rankwise::Communicator& comm) {
    if (comm.rank() == 0) comm.barrier().wait();
  });
  std::cout << report;
  return report == rankwise::FindingKind::missing_rank ? 0 : 1;
}

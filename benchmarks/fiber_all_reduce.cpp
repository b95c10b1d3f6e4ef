// The fiber host's rate and peak memory on a loop of small all_reduces, without its start-up.
#include <array>
#include <cstdlib>
#include <iostream>
#include <rankwise/sim.hpp>
#include <stdexcept>
#include <string>

#include "workload.h"

namespace {

void run_steps(const Workload& workload, rankwise::Communicator& comm, int steps) {
  const int rank = comm.rank();
  std::array<float, ELEMENTS> data{};
  for (int step = 0; step < steps; ++step) {
    fill_step(&workload, data.data(), rank, step);
    comm.all_reduce(data).wait();
    if (!is_sum_of_step(&workload, data.data(), step)) {
      throw std::runtime_error("a wrong sum at step " + std::to_string(step));
    }
  }
  comm.barrier().wait();
}

}  // namespace

int main(int argc, char** argv) {
  const int ranks = argc == 3 ? std::atoi(argv[1]) : 0;
  const int steps = argc == 3 ? std::atoi(argv[2]) : 0;
  if (ranks < 1 || steps < 1) {
    std::cerr << "usage: fiber_all_reduce RANKS STEPS\n";
    return 2;
  }

  Workload workload{};
  prepare_workload(&workload, ranks);
  double seconds = 0;
  const auto report = rankwise::sim::run({.ranks = ranks}, [&](rankwise::Communicator& comm) {
    run_steps(workload, comm, WARM_UP_STEPS);
    const double start = processor_seconds();
    run_steps(workload, comm, steps);
    if (comm.rank() == 0) seconds = processor_seconds() - start;
  });
  if (report != rankwise::sim::Verdict::clean) {
    std::cerr << report.text();
    return 1;
  }
  print_measurement(ranks, steps, seconds);
  return 0;
}

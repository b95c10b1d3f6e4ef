// How many schedules a second `sim::run` explores of a test with 4 ranks and 20 operations a rank.
#include <array>
#include <chrono>
#include <cmath>
#include <cstdlib>
#include <iostream>
#include <rankwise/sim.hpp>
#include <stdexcept>

#include "workload.h"

namespace {

// Four operations a step: a sum that is tested, a send and a recv in either order, and a broadcast.
void program(rankwise::Communicator& comm) {
  const int next = (comm.rank() + 1) % comm.size();
  const int previous = (comm.rank() + comm.size() - 1) % comm.size();
  for (int step = 0; step < 5; ++step) {
    std::array<int, 16> sum{step};
    rankwise::Work summing = comm.all_reduce(sum);
    if (!summing.test()) summing.wait();

    const std::array<int, 16> mine{comm.rank()};
    std::array<int, 16> theirs{};
    std::array works{comm.send(mine, next), comm.recv(theirs, previous)};
    works[1 - rankwise::wait_any(works)].wait();

    comm.broadcast(theirs, 0).wait();
    if (sum[0] != step * comm.size() || theirs[0] != comm.size() - 1) {
      throw std::runtime_error("a wrong result");
    }
  }
}

}  // namespace

int main(int argc, char** argv) {
  const long long schedules = argc == 3 ? std::atoll(argv[1]) : 0;
  if (schedules < 1) {
    std::cerr << "usage: search_rate SCHEDULES THREADS\n";
    return 2;
  }
  const rankwise::sim::Options options{.ranks = 4,
                                       .model = rankwise::sim::Model::ucx,
                                       .explore = static_cast<std::uint64_t>(schedules),
                                       .threads = std::atoi(argv[2])};
  const auto start = std::chrono::steady_clock::now();
  const double processor_start = processor_seconds();
  const auto report = rankwise::sim::run(options, program);
  const double processor = processor_seconds() - processor_start;
  const std::chrono::duration<double> wall = std::chrono::steady_clock::now() - start;
  if (report != rankwise::sim::Verdict::clean || report.schedules != options.explore) {
    std::cerr << report.text();
    return 1;
  }
  const auto count = static_cast<double>(schedules);
  std::cout << "schedules_per_processor_second " << std::llround(count / processor)
            << "\nschedules_per_second " << std::llround(count / wall.count()) << '\n';
  return 0;
}

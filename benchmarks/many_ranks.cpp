// From start to report: ranks as fibers run ten checked all_reduces, and then perhaps a deadlock.
#include <algorithm>
#include <array>
#include <chrono>
#include <cstdlib>
#include <iostream>
#include <rankwise/sim.hpp>
#include <stdexcept>
#include <string>

#include "workload.h"

int main(int argc, char** argv) {
  const int ranks = argc >= 2 ? std::atoi(argv[1]) : 0;
  const bool deadlocks = argc == 3 && argv[2] == std::string("deadlock");
  if (ranks < 2 || argc != (deadlocks ? 3 : 2)) {
    std::cerr << "usage: many_ranks RANKS [deadlock]\n";
    return 2;
  }

  Workload workload{};
  prepare_workload(&workload, ranks);
  const auto start = std::chrono::steady_clock::now();
  const auto report = rankwise::sim::run({.ranks = ranks}, [&](rankwise::Communicator& comm) {
    std::array<float, ELEMENTS> data{};
    for (int step = 0; step < 10; ++step) {
      fill_step(&workload, data.data(), comm.rank(), step);
      comm.all_reduce(data).wait();
      if (!is_sum_of_step(&workload, data.data(), step)) throw std::runtime_error("a wrong sum");
    }
    if (!deadlocks) return;
    // One cycle through every rank.
    comm.send(data, (comm.rank() + 1) % ranks).wait();
    comm.recv(data, (comm.rank() + ranks - 1) % ranks).wait();
  });
  const std::string text = report.text();
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;

  const bool is_right = deadlocks ? report == rankwise::FindingKind::deadlock
                                  : report == rankwise::sim::Verdict::clean;
  std::cerr << text;
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  std::cout << "seconds " << elapsed.count() << "\npeak_kib " << usage.ru_maxrss
            << "\nreport_lines " << std::ranges::count(text, '\n') << '\n';
  return is_right ? 0 : 1;
}

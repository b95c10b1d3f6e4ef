// Which work `wait_any` returns. Rank 0 adds up the workers' histograms as they arrive. With --bug
// the first to arrive sets the length of the total, and the last worker's is shorter.
//
//     rankwise sim -n 4 --model gloo --explore 100 rare_bugs first_to_arrive --bug
#pragma once

#include <numeric>
#include <rankwise/rankwise.hpp>

#include "../example.hpp"

namespace example {

inline void first_to_arrive(rankwise::Communicator& comm, bool bug) {
  const int workers = comm.size() - 1;
  const auto bins_of = [&](int worker) { return worker == workers ? 3 : 4; };
  if (comm.rank() > 0) {
    const rankwise::Array histogram = comm.copy_of(std::vector<int>(bins_of(comm.rank()), 1));
    return comm.send(histogram, 0).wait();
  }

  std::vector<rankwise::Array> histograms;
  std::vector<rankwise::Work> arrivals;
  int all_bins = 0;
  for (int worker = 1; worker <= workers; ++worker) {
    histograms.push_back(comm.empty<int>({bins_of(worker)}));
    arrivals.push_back(comm.recv(histograms.back(), worker));  // bug
    all_bins += bins_of(worker);
  }
  std::vector<int> total;
  for (int arrived = 0; arrived < workers; ++arrived) {
    const std::vector<int> part = histograms[rankwise::wait_any(arrivals)].to_vector<int>();
    if (bug ? total.empty() : total.size() < part.size()) total.resize(part.size());
    for (std::size_t bin = 0; bin < std::min(total.size(), part.size()); ++bin) {
      total[bin] += part[bin];
    }
  }
  expect(std::accumulate(total.begin(), total.end(), 0) == all_bins, "the total histogram");
}

}  // namespace example

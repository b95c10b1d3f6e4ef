#pragma once

#include <numeric>

#include "backends/gloo_job.hpp"

namespace test {

/// Runs `program` on a thread for each rank, over the plugin that has only send and recv.
inline void on_ranks(int count, const std::function<void(rankwise::Communicator&)>& program) {
  rankwise::Config config{.backend = MINIMAL_PLUGIN, .process_count = 1};
  config.devices.resize(count);
  std::iota(config.devices.begin(), config.devices.end(), 0);
  config.timeout = std::chrono::minutes(1);  // so that a hang fails its own test
  std::vector<rankwise::Communicator> comms = rankwise::open_all(config);
  std::vector<std::jthread> threads;
  threads.reserve(comms.size());
  for (rankwise::Communicator& comm : comms) {
    threads.emplace_back([&] {
      if (const auto error = error_of([&] { program(comm); })) {
        FAIL_CHECK("rank " << comm.rank() << " threw: " << std::string(error->what()));
      }
    });
  }
}

}  // namespace test

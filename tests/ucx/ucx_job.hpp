#pragma once

#include "support/job.hpp"

namespace test {

/// Runs `body` with UCX left to choose, which gives shared memory, and then with TCP forced.
inline void on_each_transport(const std::function<void()>& body) {
  {
    INFO("over shared memory");
    body();
  }
  INFO("over TCP");
  const Variable forced("UCX_TLS", "tcp");
  body();
}

/// Starts the job's last process; see ucx_peer.cpp.
inline Command start_last_process(const Job& job, const std::string& part) {
  const int count = job.config.process_count;
  return Command({built("bin/tests/ucx_peer"), part, job.config.store_url,
                  std::to_string(count - 1), std::to_string(count)},
                 {{"RANKWISE_CHECKS", job.config.checks.value_or(true) ? "1" : "0"}});
}

}  // namespace test

#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "launch/layout.hpp"

namespace rw {

struct JobSpec {
  int processes = 0;  // with `devices`, as for `plan_layout`
  std::vector<int> devices{};
  std::string backend{};  // empty: the processes inherit RANKWISE_BACKEND
  std::vector<std::string> command{};
  Environment environment{};       // on top of the launcher's variables
  std::uint64_t max_failures = 0;  // processes that may fail without ending the job
};

/// Runs a job on this machine, on a real backend, and says on standard error what went wrong.
/// Gives the exit status: 0, 1 if too many processes failed, 2 for wrong usage or set-up, or 128
/// plus the signal that interrupted it.
int run_job(const JobSpec& job);

}  // namespace rw

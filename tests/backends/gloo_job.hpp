#pragma once

#include "support/job.hpp"

namespace test {

struct GlooJob : Job {
  explicit GlooJob(int processes) : Job("gloo", processes) {}
};

}  // namespace test

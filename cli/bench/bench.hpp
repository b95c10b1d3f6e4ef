#pragma once

#include <string>
#include <vector>

#include "conform/conform.hpp"

namespace rw::bench {

/// What to time, as it was typed.
struct Request {
  std::string operation;
  std::string type = "float32";
  std::string reduction = "sum";
  std::string sizes = "8,1K,64K,1M,64M";
  std::string time = "250ms";
};

/// `rankwise bench`. Returns 0, or 1 if a result was wrong or a rank failed, and throws for wrong
/// usage or set-up.
int run(const conform::Subject& subject, int ranks, const Request& request, bool as_json);

/// `rankwise bench-rank`, which `run` starts once for each rank.
int run_rank(const std::vector<std::string>& arguments);

}  // namespace rw::bench

#pragma once

#include <string>
#include <vector>

namespace rw::conform {

/// What the suite runs on.
struct Subject {
  std::string backend;  // a plugin's name or path
  bool standin = false;
};

/// `rankwise conform`: runs the suite at each of `rank_counts`, or at 1, 2, 3 and 5 ranks if that
/// is empty. Returns 0 if it passed, 1 if it failed and 2 if it could not start.
int run(const Subject& subject, const std::vector<int>& rank_counts);

/// `rankwise conform-rank`, which `run` starts once for each rank.
int run_rank(const std::vector<std::string>& arguments);

}  // namespace rw::conform

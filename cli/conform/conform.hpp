#pragma once

#include <string>
#include <vector>

namespace rw::conform {

/// `rankwise conform`: runs the suite on a plugin, given by name or path, at each of `rank_counts`,
/// or at 1, 2, 3 and 5 ranks if that is empty. Returns 0 if it passed, 1 if it failed and 2 if it
/// could not start.
int run(const std::string& backend, const std::vector<int>& rank_counts);

/// `rankwise conform-rank`, which `run` starts once for each rank.
int run_rank(const std::vector<std::string>& arguments);

}  // namespace rw::conform

#pragma once

#include <cstdint>
#include <vector>

#include "bench.hpp"
#include "conform/values.hpp"
#include "loop.hpp"

namespace rw::bench {

/// A request that has been checked.
struct Plan {
  rw_op_kind kind;  // RW_OP_SEND stands for a send to the next rank with a recv from the previous
  conform::Type type;
  rankwise::ReduceOp reduction;
  int ranks;
  std::vector<std::uint64_t> counts;  // for each size: the elements of a rank's longer buffer
  double seconds;                     // for each size

  [[nodiscard]] bool has_parts() const;
  /// Bus bandwidth over algorithm bandwidth, as nccl-tests defines them.
  [[nodiscard]] double bus_factor() const;
};

/// Throws a `Failure` that names the option and what it takes.
Plan make_plan(const Request& request, int ranks);

/// What rank 0 leaves in the results file for each size.
struct Row {
  Timing timing;
  std::uint64_t wrong;  // elements, on all ranks together
};

}  // namespace rw::bench

#pragma once

#include <vector>

#include "dispatch/work.hpp"

struct rw_batch {
  std::vector<rw::Operation> calls;
};

namespace rw {

/// Throws if `call` cannot start together with `calls`.
void require_compatible(const std::vector<Operation>& calls, const Operation& call);

/// Starts `calls` together. Helpers among them advance in step, since one thread may be driving
/// several ranks of the same group, and this blocks until each has reached its last stage.
Work::Handle submit(std::vector<Operation> calls);

/// The same for one call, which is validated here.
Work::Handle submit(Comm& comm, const rw_op& call);

}  // namespace rw

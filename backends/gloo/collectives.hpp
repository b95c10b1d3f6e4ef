#pragma once

#include <gloo/context.h>

#include <cstddef>
#include <memory>

#include "rankwise/types.h"

namespace rw::gloo_backend {

inline std::size_t bytes_of(const rw_buffer& buffer) { return buffer.count * buffer.element_size; }

/// Whether Gloo has this collective, and the core would not do it faster from sends and recvs.
bool suits_gloo(const rw_op& op);

/// Runs a collective that `suits_gloo`, and returns when this rank's part is done.
void run_collective(const std::shared_ptr<gloo::Context>& context, const rw_op& op);

}  // namespace rw::gloo_backend

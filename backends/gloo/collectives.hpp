#pragma once

#include <gloo/context.h>

#include <cstddef>
#include <memory>

#include "rankwise/types.h"

namespace rw::gloo_backend {

inline std::size_t bytes_of(const rw_buffer& buffer) { return buffer.count * buffer.element_size; }

bool gloo_has(rw_op_kind kind);

/// Runs a collective that `gloo_has`, and returns when this rank's part is done.
void run_collective(const std::shared_ptr<gloo::Context>& context, const rw_op& op);

}  // namespace rw::gloo_backend

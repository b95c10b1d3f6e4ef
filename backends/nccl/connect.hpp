#pragma once

#include "error.hpp"

namespace rw::nccl_backend {

/// Meets the other members through the store and sets `comm` to a non-blocking communicator on the
/// current device. If it throws with `comm` set, that one must be aborted.
void connect(const rw_group_info& info, ncclComm_t& comm);

}  // namespace rw::nccl_backend

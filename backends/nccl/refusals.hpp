// What NCCL cannot do is refused before it is asked, since a bad call ruins its communicator.
#pragma once

#include <span>

#include "calls.hpp"

namespace rw::nccl_backend {

/// Throws if the group cannot take the call.
void vet(const Group& group, const rw_op& op);

/// Completes, with an error, the sends to self and recvs from self that do not pair up in `batch`.
void refuse_unpaired_self_transfers(std::span<Call> batch);

}  // namespace rw::nccl_backend

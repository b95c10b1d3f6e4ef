#pragma once

#include <span>

#include "calls.hpp"

namespace rw::nccl_backend {

/// Puts the calls on their streams as one NCCL group, and sees to it that each request is
/// completed. If NCCL fails, so do all their communicators, as the ranks are then out of step.
void launch(std::span<Call> batch) noexcept;

}  // namespace rw::nccl_backend

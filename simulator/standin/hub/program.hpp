// What a program's file says of its use of NCCL and CUDA.
#pragma once

#include <span>
#include <string>

namespace rw::standin {

/// Whether the command's program, or one among its arguments, as after `mpirun`, calls NCCL itself.
bool calls_nccl(std::span<const std::string> command);

/// Likewise for the CUDA runtime.
bool calls_cuda(std::span<const std::string> command);

/// Throws a `Failure` if one of them would reach a GPU past the stand-ins.
void check_linkage(std::span<const std::string> command);

}  // namespace rw::standin

// The NCCL that was found at run time, which may be older than the header.
#pragma once

#include <nccl.h>

#include <string>

namespace rw::nccl_backend {

/// Calls that not every release has, and that would keep the plugin from loading if linked.
struct NewerCalls {
  decltype(&ncclCommInitRankConfig) init_rank_config = nullptr;
  const char* (*last_error)(ncclComm_t) = nullptr;

  // These three may stay null.
  ncclResult_t (*all_to_all)(const void*, void*, size_t, ncclDataType_t, ncclComm_t,
                             cudaStream_t) = nullptr;
  using Rooted = ncclResult_t (*)(const void*, void*, size_t, ncclDataType_t, int, ncclComm_t,
                                  cudaStream_t);
  Rooted gather = nullptr;
  Rooted scatter = nullptr;
};

/// Set once, by `prepare_library`.
inline NewerCalls newer;

/// Throws, with the reason, if this machine cannot run NCCL.
void prepare_library();

/// Such as "NCCL 2.28.9, CUDA 13.0".
const std::string& describe_libraries();

/// On one line; empty if there is none.
std::string last_nccl_error();

/// Whether RANKWISE_NCCL_SHARE_GPU is on.
bool shares_gpu();

}  // namespace rw::nccl_backend

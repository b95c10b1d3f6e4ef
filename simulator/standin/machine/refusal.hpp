// How a call fails.
#pragma once

#include <fmt/core.h>

#include <optional>
#include <string>

#include "rankwise/finding.hpp"

namespace rw::standin {

enum CudaResult : int {
#define CUDA_ERROR(number, name, meaning) name = (number),
#include "standin/client/cuda_errors.inc"
#undef CUDA_ERROR
};

enum NcclResult : int {
  ncclSuccess,
  ncclUnhandledCudaError,
  ncclSystemError,
  ncclInternalError,
  ncclInvalidArgument,
  ncclInvalidUsage,
  ncclRemoteError,
  ncclInProgress,
};

/// Thrown for a call that returns an error.
struct Refusal {
  int code = 0;
  bool is_nccl = false;
  std::string reason;
  /// None if a correct program may meet this error, as when it probes for devices or memory.
  std::optional<rankwise::FindingKind> kind;

  Refusal(CudaResult result, std::string why, std::optional<rankwise::FindingKind> finding = {})
      : code(result), reason(std::move(why)), kind(finding) {}
  Refusal(NcclResult result, std::string why, std::optional<rankwise::FindingKind> finding = {})
      : code(result), is_nccl(true), reason(std::move(why)), kind(finding) {}

  /// What an NCCL call returns for it.
  [[nodiscard]] NcclResult for_nccl() const {
    if (is_nccl) return static_cast<NcclResult>(code);
    return code == cudaErrorInvalidValue ? ncclInvalidArgument : ncclUnhandledCudaError;
  }
};

/// Thrown for a call that may be right, and that the stand-in cannot follow.
struct Uncovered {
  std::string what;  // completes "the stand-in cannot run ..."
};

/// For a call that no correct program makes.
template <class Result, class... Args>
[[noreturn]] void refuse(Result result, fmt::format_string<Args...> format, Args&&... args) {
  throw Refusal(result, fmt::format(format, std::forward<Args>(args)...),
                rankwise::FindingKind::invalid_argument);
}

}  // namespace rw::standin

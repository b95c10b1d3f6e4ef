#include "error.hpp"

#include "library.hpp"

namespace rw::nccl_backend {

Error error_from(cudaError_t result, const char* doing) {
  cudaGetLastError();  // or the program's next check would take it for its own
  return {result == cudaErrorMemoryAllocation ? RW_ERROR_OUT_OF_MEMORY : RW_ERROR_BACKEND,
          std::string("CUDA failed while ") + doing + ": " + cudaGetErrorString(result) + " (" +
              cudaGetErrorName(result) + ")"};
}

Error error_from(ncclResult_t result, const char* doing) {
  std::string message = std::string("NCCL failed while ") + doing + ": ";
  message += ncclGetErrorString(result);
  const std::string last = last_nccl_error();
  if (!last.empty()) message += "; its last error was \"" + last + "\"";
  if (last.find("Duplicate GPU") != std::string::npos) {
    message +=
        "; two ranks are on one GPU, so give each its own, or for a test start a process for each "
        "with RANKWISE_NCCL_SHARE_GPU=1";
  }
  return {result == ncclRemoteError ? RW_ERROR_PEER_LOST : RW_ERROR_BACKEND, message};
}

Error current_error() {
  try {
    throw;
  } catch (const Error& error) {
    return error;
  } catch (const std::bad_alloc&) {
    return {RW_ERROR_OUT_OF_MEMORY, "the NCCL plugin ran out of host memory"};
  } catch (const std::exception& error) {
    return {RW_ERROR_BACKEND, error.what()};
  }
}

}  // namespace rw::nccl_backend

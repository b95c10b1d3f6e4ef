// Scopes and owners for the CUDA runtime's state.
#pragma once

#include <memory>

#include "error.hpp"

namespace rw::nccl_backend {

/// Makes a device current until the scope ends. A thread that has not used CUDA keeps it, since
/// going back to device 0 would take hundreds of megabytes there for a context.
class DeviceScope {
 public:
  explicit DeviceScope(int device) {
    int current = 0;
    check(cudaGetDevice(&current), "finding the current device");
    if (current != device) enter(current, device);
  }
  ~DeviceScope() {
    if (previous_ >= 0) cudaSetDevice(previous_);
  }
  DeviceScope(const DeviceScope&) = delete;
  DeviceScope& operator=(const DeviceScope&) = delete;

 private:
  void enter(int current, int device);

  int previous_ = -1;
};

/// Allows this thread the queries and allocations that would ruin a graph capture anywhere in the
/// process.
class OutsideCapture {
 public:
  OutsideCapture() { cudaThreadExchangeStreamCaptureMode(&mode_); }
  ~OutsideCapture() { cudaThreadExchangeStreamCaptureMode(&mode_); }
  OutsideCapture(const OutsideCapture&) = delete;
  OutsideCapture& operator=(const OutsideCapture&) = delete;

 private:
  cudaStreamCaptureMode mode_ = cudaStreamCaptureModeRelaxed;
};

struct Destroyer {
  void operator()(cudaStream_t stream) const { cudaStreamDestroy(stream); }
  void operator()(cudaEvent_t event) const { cudaEventDestroy(event); }
};

using Stream = std::unique_ptr<CUstream_st, Destroyer>;
using Event = std::unique_ptr<CUevent_st, Destroyer>;

/// On the current device. It is ordered with the default stream, so a program that launches its
/// kernels there needs no events.
Stream make_stream();
Event make_event();

inline bool is_capturing(cudaStream_t stream) {
  cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
  check(cudaStreamIsCapturing(stream, &status), "examining the stream");
  return status != cudaStreamCaptureStatusNone;
}

/// For the result of querying a stream or an event.
inline bool has_finished(cudaError_t result) {
  if (result == cudaErrorNotReady) return false;
  check(result, "running earlier work, perhaps a kernel of the program's");
  return true;
}

}  // namespace rw::nccl_backend

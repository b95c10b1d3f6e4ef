#include "device.hpp"

#include <dlfcn.h>

namespace rw::nccl_backend {
namespace {

// Only the driver can tell, and the plugin must load where there is none.
bool thread_has_context() {
  using GetContext = int (*)(void**);
  static const GetContext get_context = [] {
    void* driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
    return reinterpret_cast<GetContext>(driver == nullptr ? nullptr
                                                          : dlsym(driver, "cuCtxGetCurrent"));
  }();
  void* context = nullptr;
  return get_context == nullptr || get_context(&context) != 0 || context != nullptr;
}

}  // namespace

void DeviceScope::enter(int current, int device) {
  if (thread_has_context()) previous_ = current;
  check(cudaSetDevice(device), "selecting the rank's device");
}

Stream make_stream() {
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamDefault), "creating a stream");
  return Stream(stream);
}

Event make_event() {
  cudaEvent_t event = nullptr;
  check(cudaEventCreateWithFlags(&event, cudaEventDisableTiming), "creating an event");
  return Event(event);
}

}  // namespace rw::nccl_backend

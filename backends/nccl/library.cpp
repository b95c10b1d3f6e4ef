#include "library.hpp"

#include <dlfcn.h>
#include <strings.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "error.hpp"

namespace rw::nccl_backend {
namespace {

constexpr int first_non_blocking = NCCL_VERSION(2, 14, 0);
constexpr int first_with_all_to_all = NCCL_VERSION(2, 28, 3);

int nccl_version() {
  int version = 0;
  ncclGetVersion(&version);
  return version;
}

std::string describe_nccl(int version) {
  const int major_unit = version < 10000 ? 1000 : 10000;  // it changed in 2.9
  return std::to_string(version / major_unit) + "." + std::to_string(version % major_unit / 100) +
         "." + std::to_string(version % 100);
}

std::string describe_cuda(int version) {
  return std::to_string(version / 1000) + "." + std::to_string(version % 1000 / 10);
}

template <class Function>
void look_up(Function& function, const char* name) {
  function = reinterpret_cast<Function>(dlsym(RTLD_DEFAULT, name));
}

void find_newer_calls() {
  const int version = nccl_version();
  look_up(newer.init_rank_config, "ncclCommInitRankConfig");
  look_up(newer.last_error, "ncclGetLastError");
  if (version < first_non_blocking || newer.init_rank_config == nullptr) {
    throw Error(RW_ERROR_SETUP, "NCCL " + describe_nccl(version) +
                                    " is too old, as it cannot be aborted safely; install " +
                                    describe_nccl(first_non_blocking) + " or later");
  }
  if (version < first_with_all_to_all) return;
  look_up(newer.all_to_all, "ncclAlltoAll");
  look_up(newer.gather, "ncclGather");
  look_up(newer.scatter, "ncclScatter");
}

void require_a_gpu() {
  int count = 0;
  const cudaError_t result = cudaGetDeviceCount(&count);
  if (result == cudaSuccess && count > 0) return;
  int driver = 0;
  cudaDriverGetVersion(&driver);
  std::string reason = error_from(result, "counting the GPUs").what();
  if (driver == 0) {
    reason = "no NVIDIA driver is installed";
  } else if (result == cudaErrorInsufficientDriver) {
    reason = "the NVIDIA driver is too old, as it supports CUDA up to " + describe_cuda(driver);
  } else if (result == cudaSuccess || result == cudaErrorNoDevice) {
    reason = std::getenv("CUDA_VISIBLE_DEVICES") == nullptr
                 ? "there is no GPU"
                 : "there is no GPU among those in CUDA_VISIBLE_DEVICES";
  }
  throw Error(RW_ERROR_SETUP, reason + " (" + describe_libraries() +
                                  "); without a GPU, use `rankwise sim` or `--standin`");
}

// NCCL takes these from the environment alone, and reads them once.
void set_variables() {
  const char* interface = std::getenv("RANKWISE_INTERFACE");
  if (interface != nullptr && *interface != '\0') {
    setenv("NCCL_SOCKET_IFNAME", (std::string("=") + interface).c_str(), 0);
  }
  if (!shares_gpu()) return;
  // NCCL refuses two ranks on a GPU only if it takes them to be on one host.
  setenv("NCCL_HOSTID", ("rankwise-" + std::to_string(getpid())).c_str(), 1);
  setenv("NCCL_SOCKET_IFNAME", "=lo", 0);
  setenv("NCCL_NET", "Socket", 0);
  setenv("NCCL_NVLS_ENABLE", "0", 0);
}

}  // namespace

void prepare_library() {
  find_newer_calls();
  require_a_gpu();
  set_variables();
}

const std::string& describe_libraries() {
  static const std::string& text = *new std::string("NCCL " + describe_nccl(nccl_version()) +
                                                    ", CUDA " + describe_cuda(CUDART_VERSION));
  return text;
}

std::string last_nccl_error() {
  const char* last = newer.last_error == nullptr ? nullptr : newer.last_error(nullptr);
  std::string text = last == nullptr ? "" : last;
  std::replace(text.begin(), text.end(), '\n', ' ');
  text.erase(text.find_last_not_of(' ') + 1);
  return text;
}

bool shares_gpu() {
  const char* value = std::getenv("RANKWISE_NCCL_SHARE_GPU");
  const auto is_among = [&](std::initializer_list<const char*> words) {
    return std::any_of(words.begin(), words.end(),
                       [&](const char* word) { return strcasecmp(value, word) == 0; });
  };
  if (value == nullptr || is_among({"", "0", "off", "false", "no"})) return false;
  if (is_among({"1", "on", "true", "yes"})) return true;
  throw Error(RW_ERROR_SETUP, "RANKWISE_NCCL_SHARE_GPU is neither on nor off; set it to 1 or 0");
}

}  // namespace rw::nccl_backend

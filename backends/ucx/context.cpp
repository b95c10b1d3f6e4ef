#include "context.hpp"

#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <map>
#include <mutex>

#include "error.hpp"
#include "library.hpp"
#include "system.hpp"

namespace rw::ucx_backend {
namespace {

std::atomic<int> live_contexts = 0;
std::atomic<pid_t> their_process = 0;

// UCX has one thread and one set of descriptors for the whole process, which a child would share
// with its parent.
void require_own_process() {
  if (live_contexts == 0 || their_process == getpid()) return;
  throw Error(RW_ERROR_SETUP,
              "UCX cannot be used in a process that was forked while a ucx communicator was open; "
              "fork before opening one, or start the child as a new program");
}

void prefer(ucp_config_t* config, const std::string& name, const std::string& value) {
  if (std::getenv(("UCX_" + name).c_str()) != nullptr) return;
  ucp.config_modify(config, name.c_str(), value.c_str());
}

// Naming an interface shuts out RDMA devices, which only the user or a job on one host may do.
bool is_to_be_used_alone(const std::string& interface) {
  if (interface.empty()) return false;
  const char* named = std::getenv("RANKWISE_INTERFACE");
  return interface == "lo" || (named != nullptr && interface == named) || !has_rdma_device();
}

Context create_context(const std::string& interface) {
  const Complaints complaints;
  ucp_config_t* config = nullptr;
  complaints.check(ucp.config_read(nullptr, nullptr, &config), "UCX refuses its settings",
                   "correct the UCX_* variables");
  const std::unique_ptr<ucp_config_t, decltype(ucp.config_release)> owner(config,
                                                                          ucp.config_release);
  // Endpoints that survive a peer's death would otherwise shun shared memory.
  prefer(config, "MM_ERROR_HANDLING", "y");
  // System V segments serve as well, and /dev/shm is often small: each worker would take 4 MiB.
  prefer(config, "TLS", "^posix");
  // UCX 1.22 crashes if the room in /dev/shm falls below this while it sets a worker up. 1.13
  // would warn of the name.
  if (!std::string_view(ucp.get_version_string()).starts_with("1.13.")) {
    prefer(config, "POSIX_SHM_MIN_SIZE", "0");
  }
  // For the deaths that nothing else reports.
  prefer(config, "KEEPALIVE_INTERVAL", "2s");
  if (is_to_be_used_alone(interface)) prefer(config, "NET_DEVICES", interface);

  ucp_params_t params{};
  params.field_mask = UCP_PARAM_FIELD_FEATURES | UCP_PARAM_FIELD_MT_WORKERS_SHARED;
  params.features = UCP_FEATURE_TAG | UCP_FEATURE_RMA | UCP_FEATURE_WAKEUP;
  params.mt_workers_shared = 1;
  ucp_context_h context = nullptr;
  complaints.check(ucp.init_version(UCP_API_MAJOR, UCP_API_MINOR, &params, config, &context),
                   "UCX has no usable transport", transport_remedy);
  their_process = getpid();
  ++live_contexts;
  return {context, [](ucp_context_h ended) {
            const Complaints unheard;
            ucp.cleanup(ended);
            --live_contexts;
          }};
}

}  // namespace

Context context_on(const std::string& interface) {
  require_own_process();
  if (!interface.empty()) require_interface(interface);
  static std::mutex mutex;
  static auto& contexts = *new std::map<std::string, std::weak_ptr<ucp_context>>;
  const std::lock_guard lock(mutex);
  Context context = contexts[interface].lock();
  if (!context) contexts[interface] = context = create_context(interface);
  return context;
}

}  // namespace rw::ucx_backend

#include "network.hpp"

#include <gloo/transport/tcp/device.h>
#include <net/if.h>
#include <sched.h>
#include <unistd.h>

#include <future>
#include <map>
#include <utility>

#include "error.hpp"

namespace rw::gloo_backend {
namespace {

constexpr std::chrono::milliseconds tick(50);

std::string interface_names() {
  std::string names;
  struct if_nameindex* list = if_nameindex();
  if (list == nullptr) return names;
  for (const auto* entry = list; entry->if_name != nullptr; ++entry) {
    names += (names.empty() ? "" : ", ") + std::string(entry->if_name);
  }
  if_freenameindex(list);
  return names;
}

// Gloo's I/O thread spins while another thread holds a connection's lock to write. When cores are
// short and it preempts that writer on waking, each message costs a time slice. A batch thread has
// its usual share of time, but preempts nothing.
std::shared_ptr<gloo::transport::Device> create_without_preemption(
    const gloo::transport::tcp::attr& attributes) {
  const auto create = [&] {
    const sched_param no_priority{};
    if (sched_getscheduler(0) == SCHED_OTHER) sched_setscheduler(0, SCHED_BATCH, &no_priority);
    return gloo::transport::tcp::CreateDevice(attributes);  // its thread inherits the policy
  };
  return std::async(std::launch::async, create).get();
}

std::shared_ptr<gloo::transport::Device> create_device(const std::string& name) {
  const auto refusal = [](const std::string& problem) {
    return Error(RW_ERROR_SETUP,
                 problem + "; set RANKWISE_INTERFACE to one of: " + interface_names());
  };
  if (!name.empty() && if_nametoindex(name.c_str()) == 0) {
    throw refusal("this host has no network interface \"" + name + "\"");
  }
  gloo::transport::tcp::attr attributes;
  attributes.iface = name;
  try {
    return create_without_preemption(attributes);
  } catch (const std::exception& error) {
    const std::string where = name.empty() ? "the address of this host's name" : name;
    throw refusal("Gloo cannot listen on " + where + " (" + error.what() + ")");
  }
}

}  // namespace

std::shared_ptr<Network> Network::on(const std::string& interface_name) {
  static std::mutex mutex;
  // By process too, since a forked child inherits a network without its threads.
  static std::map<std::pair<pid_t, std::string>, std::weak_ptr<Network>> networks;
  const std::lock_guard lock(mutex);
  std::weak_ptr<Network>& known = networks[{getpid(), interface_name}];
  std::shared_ptr<Network> network = known.lock();
  if (!network) known = network = std::make_shared<Network>(interface_name);
  return network;
}

Network::Network(const std::string& interface_name)
    : device_(create_device(interface_name)), ticker_([this] { tick_until_stopped(); }) {}

Network::~Network() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  stop_requested_.notify_one();
  ticker_.join();
}

bool Network::wait_briefly(Transfer& transfer) {
  const auto forget = [this](Transfer* awaited) {
    const std::lock_guard lock(mutex_);
    std::erase(awaited_, awaited);
  };
  {
    const std::lock_guard lock(mutex_);
    awaited_.push_back(&transfer);
  }
  const std::unique_ptr<Transfer, decltype(forget)> registration(&transfer, forget);
  return transfer.wait();
}

void Network::tick_until_stopped() {
  std::unique_lock lock(mutex_);
  while (!stop_requested_.wait_for(lock, tick, [this] { return stopping_; })) {
    for (Transfer* transfer : awaited_) transfer->interrupt();
  }
}

}  // namespace rw::gloo_backend

#include "connect.hpp"

#include <gloo/rendezvous/context.h>
#include <gloo/rendezvous/store.h>
#include <gloo/transport/context.h>

#include <algorithm>
#include <stdexcept>
#include <string>
#include <vector>

#include "error.hpp"

namespace rw::gloo_backend {
namespace {

/// The group's store as Gloo wants it. All waits share one deadline.
class StoreAdapter : public gloo::rendezvous::Store {
 public:
  StoreAdapter(const rw_store& store, Deadline deadline) : store_(store), deadline_(deadline) {}

  void set(const std::string& key, const std::vector<char>& data) override {
    check(store_.set(store_.context, key.c_str(), data.data(), data.size()));
  }

  std::vector<char> get(const std::string& key) override {
    const auto keep = [](void* target, const void* data, std::size_t size) {
      const auto* first = static_cast<const char*>(data);
      static_cast<std::vector<char>*>(target)->assign(first, first + size);
    };
    const std::chrono::nanoseconds limit = time_until(deadline_);
    std::vector<char> value;
    check(store_.get(store_.context, key.c_str(), limit.count(), keep, &value));
    return value;
  }

  // Gloo reads every key that it has waited for, and `get` waits.
  void wait(const std::vector<std::string>& /*keys*/) override {}
  void wait(const std::vector<std::string>& /*keys*/,
            const std::chrono::milliseconds& /*timeout*/) override {}

 private:
  static void check(rw_error* error) {
    if (error == nullptr) return;
    const std::unique_ptr<rw_error, void (*)(rw_error*)> owner(error, services->free_error);
    throw std::runtime_error(services->error_status(error) == RW_ERROR_TIMEOUT
                                 ? "a member did not give its address in time"
                                 : services->error_message(error));
  }

  rw_store store_;
  Deadline deadline_;
};

#ifndef GLOO_SHARED_STORE
/// Older Gloo has a port for each peer, and its own rendezvous makes every member read all the
/// ports of every other. Here each reads only those meant for it.
class PairwiseContext : public gloo::Context {
 public:
  using gloo::Context::Context;

  void connect(StoreAdapter& store, const std::shared_ptr<gloo::transport::Device>& device) {
    const auto key = [](int from, int to) {
      return std::to_string(from) + "/" + std::to_string(to);
    };
    const auto pairs = device->createContext(rank, size);
    pairs->setTimeout(getTimeout());
    for (int peer = 0; peer < size; ++peer) {
      if (peer != rank) store.set(key(rank, peer), pairs->createPair(peer)->address().bytes());
    }
    for (int peer = 0; peer < size; ++peer) {
      if (peer != rank) pairs->getPair(peer)->connect(store.get(key(peer, rank)));
    }
    device_ = device;
    transportContext_ = pairs;
  }
};
#endif

}  // namespace

std::chrono::milliseconds time_until(Deadline deadline) {
  const auto left = deadline - std::chrono::steady_clock::now();
  return std::max(std::chrono::ceil<std::chrono::milliseconds>(left), std::chrono::milliseconds(1));
}

std::shared_ptr<gloo::Context> connect(const rw_group_info& info, const Network& network,
                                       Deadline deadline) {
#ifdef GLOO_SHARED_STORE
  auto context = std::make_shared<gloo::rendezvous::Context>(info.rank, info.size);
#else
  auto context = std::make_shared<PairwiseContext>(info.rank, info.size);
#endif
  // Gloo gives a connection five times its timeout.
  context->setTimeout(time_until(deadline) / 5 + std::chrono::milliseconds(1));
  const auto store = std::make_shared<StoreAdapter>(*info.store, deadline);
  std::shared_ptr<gloo::transport::Device> device = network.device();
#ifdef GLOO_SHARED_STORE
  context->connectFullMesh(store, device);
#else
  context->connect(*store, device);
#endif
  return context;
}

}  // namespace rw::gloo_backend

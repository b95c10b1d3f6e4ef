#include "rendezvous/hosting.hpp"

#include <unistd.h>

#include <atomic>
#include <map>
#include <mutex>

namespace rw {
namespace {

// Never destroyed, since a communicator may be a static of the program.
struct Servers {
  const pid_t owner = getpid();
  const Servers* inherited = nullptr;  // keeps leak checkers quiet in a forked child
  std::mutex mutex;
  std::map<std::string, std::shared_ptr<TcpStoreServer>> by_endpoint;
};

std::atomic<Servers*> current_servers = nullptr;

// A forked child starts afresh: the threads of the servers that it inherited are not in it.
Servers& own_servers() {
  Servers* servers = current_servers;
  while (servers == nullptr || servers->owner != getpid()) {
    auto fresh = std::make_unique<Servers>();
    fresh->inherited = servers;
    if (current_servers.compare_exchange_strong(servers, fresh.get())) return *fresh.release();
  }
  return *servers;
}

// This runs after the destructors of the program, and after the library's other ones.
[[gnu::destructor(200)]] void linger_at_exit() {
  Servers* servers = current_servers;
  if (servers == nullptr || servers->owner != getpid()) return;
  const std::lock_guard lock(servers->mutex);
  for (const auto& [endpoint, server] : servers->by_endpoint) server->linger();
  servers->by_endpoint.clear();
}

}  // namespace

std::shared_ptr<TcpStoreServer> host_tcp_store(const Endpoint& endpoint, const StoreKey& key) {
  Servers& servers = own_servers();
  const std::lock_guard lock(servers.mutex);
  std::erase_if(servers.by_endpoint, [](const auto& entry) { return entry.second->has_stopped(); });
  const auto running = servers.by_endpoint.find(endpoint.text());
  std::shared_ptr<TcpStoreServer> server;
  if (running != servers.by_endpoint.end() && running->second->hold()) {
    server = running->second;
  } else {
    server = std::make_shared<TcpStoreServer>(endpoint, key);
    servers.by_endpoint[endpoint.text()] = server;
  }
  return {server.get(), [server, owner = servers.owner](TcpStoreServer*) {
            if (getpid() == owner) server->release();
          }};
}

}  // namespace rw

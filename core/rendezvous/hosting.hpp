#pragma once

#include <memory>

#include "rendezvous/tcp_server.hpp"

namespace rw {

/// Holds this process's server at `endpoint`, starting one if need be.
///
/// Dropping the result never blocks. The server carries on for its other clients, which may still
/// be opening or already be joining again, and the process lingers for them when it exits.
std::shared_ptr<TcpStoreServer> host_tcp_store(const Endpoint& endpoint, const StoreKey& key);

}  // namespace rw

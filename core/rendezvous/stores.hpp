// The library's own stores. They throw `Failure`; RW_ERROR_PEER_LOST if the server has gone.
#pragma once

#include <chrono>
#include <memory>
#include <string>

#include "rankwise/store.hpp"
#include "rendezvous/location.hpp"

namespace rw {

using rankwise::Store;

/// For the threads of one process.
std::shared_ptr<Store> make_memory_store();

/// Creates the file, or shares it with the live processes that did; the last to leave removes it.
/// `patience` bounds each wait for the file's lock.
std::shared_ptr<Store> open_file_store(const std::string& path, std::chrono::nanoseconds patience);

/// Waits up to `timeout` for the server to appear.
std::shared_ptr<Store> connect_tcp_store(const Endpoint& server, std::chrono::nanoseconds timeout);

}  // namespace rw

// The library's own stores. They throw `Failure`; RW_ERROR_PEER_LOST if the server has gone.
#pragma once

#include <chrono>
#include <memory>
#include <string>

#include "platform/descriptor.hpp"
#include "rankwise/store.hpp"
#include "rendezvous/deadline.hpp"
#include "rendezvous/location.hpp"

namespace rw {

using rankwise::Store;

/// For the threads of one process.
std::shared_ptr<Store> make_memory_store();

/// Creates the file, or shares it with the live processes that did; the last to leave removes it.
/// `patience` bounds each wait for the file's lock.
std::shared_ptr<Store> open_file_store(const std::string& path, std::chrono::nanoseconds patience);

/// What a TCP store's server and its clients must have in common, as for `Credentials`.
struct StoreKey {
  std::string token{};
  std::string job{};
};

/// Waits up to `timeout` for the server to appear.
std::shared_ptr<Store> connect_tcp_store(const Endpoint& server, std::chrono::nanoseconds timeout,
                                         const StoreKey& key = {});

/// Tries once. Null if nothing serves there now, with the reason in `error`.
std::shared_ptr<Store> call_tcp_store(const Endpoint& server, const Deadline& deadline,
                                      const StoreKey& key, int& error);

/// Over a connection that has been admitted. `patience` bounds the wait for each reply.
std::shared_ptr<Store> make_tcp_store(Descriptor socket, std::string server,
                                      std::chrono::nanoseconds patience);

}  // namespace rw

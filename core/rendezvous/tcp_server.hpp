#pragma once

#include <cstdint>
#include <memory>

#include "rendezvous/stores.hpp"

namespace rw {

/// Serves a TCP store from a thread of its own, while it is held or has a client. It starts held.
/// A forked child must neither use nor destroy it.
class TcpStoreServer {
 public:
  struct Tally {
    std::uint64_t requests = 0;
    std::uint64_t bytes = 0;     // in both directions
    std::uint64_t refusals = 0;  // of callers with another key
  };

  /// Port 0 picks a free one. Throws a `Failure` if it cannot listen there.
  explicit TcpStoreServer(const Endpoint& endpoint, const StoreKey& key = {});
  /// Stops at once.
  ~TcpStoreServer();
  TcpStoreServer(const TcpStoreServer&) = delete;
  TcpStoreServer& operator=(const TcpStoreServer&) = delete;

  [[nodiscard]] int port() const;
  [[nodiscard]] bool has_stopped() const;
  [[nodiscard]] Tally tally() const;

  /// False if it has already stopped, and so freed its port.
  [[nodiscard]] bool hold();
  void release();

  /// Has `linger` wait for those that are connected now.
  void favour_present_clients();

  /// Unless it is held: frees the port, and stops once the favoured clients have left or had a
  /// moment.
  void linger();

 private:
  class Loop;
  std::unique_ptr<Loop> loop_;
};

}  // namespace rw

#pragma once

#include <chrono>
#include <memory>

#include "rendezvous/tcp_server.hpp"
#include "rendezvous/venue.hpp"

namespace rw {

/// How process 0 comes to serve the TCP store of a venue, and how the others reach it.
class Doorway {
 public:
  /// `venue` is at an `Endpoint`.
  Doorway(const Venue& venue, const std::string& token);

  struct Served {
    std::shared_ptr<TcpStoreServer> server;
    std::shared_ptr<Store> client;
  };

  [[nodiscard]] Served serve(std::chrono::nanoseconds timeout) const;
  [[nodiscard]] std::shared_ptr<Store> connect(std::chrono::nanoseconds timeout) const;

 private:
  [[nodiscard]] Served serve_beside_torchrun(std::chrono::nanoseconds timeout) const;
  [[nodiscard]] std::shared_ptr<Store> connect_through_torchrun(
      std::chrono::nanoseconds timeout) const;

  bool is_torchruns_;
  bool is_one_node_;
  Endpoint called_;
  bool listens_everywhere_ = false;
  StoreKey key_;
};

}  // namespace rw

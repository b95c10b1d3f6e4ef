#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "rendezvous/socket.hpp"

namespace rw {

/// Just enough of a client for the TCPStore that torchrun serves, as of PyTorch 2.2, to pass one
/// short note. Everything must be done by `deadline`. Failures are thrown.
class TorchStore {
 public:
  TorchStore(const Endpoint& server, const Deadline& deadline);

  void set(std::string_view key, std::string_view value);

  /// Waits until the key is set. Nothing if the deadline passes, after which it is of no more use.
  std::optional<std::string> get(std::string_view key);

 private:
  void send(const std::string& bytes);
  std::optional<std::string> receive(std::size_t size);
  [[noreturn]] void fail_because(std::string_view reason) const;

  Endpoint server_;
  Deadline deadline_;
  Descriptor socket_;
  std::string received_;
};

}  // namespace rw

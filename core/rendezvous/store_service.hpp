#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <unordered_map>

#include "rendezvous/wire.hpp"

namespace rw {

/// What a TCP store's server does with its clients' bytes, apart from moving them.
class StoreService {
 public:
  /// The caller appends to `input` and takes from `output`. It must not move until `forget`.
  struct Client {
    std::string input;
    std::string output;
    bool greeted = false;
    std::unordered_map<std::uint32_t, std::string> awaited;  // the keys of its gets, by their ids

    /// While it is, its requests are left unread, which bounds what is kept for it.
    [[nodiscard]] bool is_behind() const { return output.size() > wire::largest_value; }
  };

  /// Acts on the whole requests in `client.input`. That may add to any client's `output`. False if
  /// the client broke the protocol and is to be dropped.
  bool serve(Client& client);

  void forget(Client& client);

 private:
  bool act(Client& client, const wire::Message& request);
  bool stop_waiting(Client& client, std::uint32_t id);

  using Waiter = std::pair<Client*, std::uint32_t>;

  std::unordered_map<std::string, std::string> values_;
  std::multimap<std::string, Waiter> waiters_;
};

}  // namespace rw

#pragma once

#include <cstdint>
#include <deque>
#include <set>
#include <string>
#include <unordered_map>

#include "rendezvous/wire.hpp"

namespace rw {

/// What a TCP store's server does with the bytes of admitted clients, apart from moving them.
class StoreService {
 public:
  /// The caller appends to `input` and takes from `output`. It must not move until `forget`.
  struct Client {
    std::string input;
    std::string output;
    std::unordered_map<std::uint32_t, std::string> awaited;  // the keys of its gets, by their ids
    std::deque<std::uint32_t> due;                           // those whose keys are now set

    /// While it is, nothing is done for it, which bounds what is kept for it.
    [[nodiscard]] bool is_behind() const { return output.size() > wire::largest_value; }
  };

  explicit StoreService(std::size_t capacity = wire::store_capacity) : room_(capacity) {}

  /// Answers the client's gets that are due, and the whole requests in its `input`. False if it
  /// broke the protocol and is to be dropped.
  bool serve(Client& client);

  /// A client that needs `serve` because a key that it waits for was set, or null.
  Client* take_woken();

  void forget(Client& client);

  [[nodiscard]] std::uint64_t requests() const { return requests_; }

 private:
  bool act(Client& client, const wire::Message& request);
  bool put(const std::string& key, std::string_view value);
  void stop_waiting(Client& client, std::uint32_t id);

  using Waiter = std::pair<Client*, std::uint32_t>;

  std::unordered_map<std::string, std::string> values_;
  std::unordered_map<std::string, std::set<Waiter>> waiters_;
  std::set<Client*> woken_;
  std::size_t room_;
  std::uint64_t requests_ = 0;
};

}  // namespace rw

#include "rendezvous/store_service.hpp"

#include <algorithm>

#include "support/text.hpp"

namespace rw {
namespace {

constexpr std::size_t most_waiting_gets = 4096;  // of one client, which needs a thread for each

}  // namespace

bool StoreService::serve(Client& client) {
  std::string_view input = client.input;
  if (!client.greeted) {
    if (!input.starts_with(wire::client_greeting)) return wire::client_greeting.starts_with(input);
    input.remove_prefix(wire::client_greeting.size());
    client.output += wire::server_greeting;
    client.greeted = true;
  }
  while (!client.is_behind()) {
    const wire::Parsed parsed = wire::parse(input);
    if (parsed.malformed) return false;
    if (!parsed.message) break;
    if (!act(client, *parsed.message)) return false;
    input.remove_prefix(parsed.size);
  }
  client.input.erase(0, client.input.size() - input.size());
  return true;
}

void StoreService::forget(Client& client) {
  while (!client.awaited.empty()) stop_waiting(client, client.awaited.begin()->first);
}

bool StoreService::act(Client& client, const wire::Message& request) {
  using wire::Kind;
  const std::string key(request.key);
  const auto reply = [&](Kind kind, std::string_view value = {}) {
    wire::append(client.output, {kind, request.id, {}, value});
    return true;
  };
  switch (request.kind) {
    case Kind::set: {
      values_[key] = request.value;
      const auto [first, last] = waiters_.equal_range(key);
      for (auto entry = first; entry != last; ++entry) {
        const auto [waiter, id] = entry->second;
        wire::append(waiter->output, {Kind::done, id, {}, request.value});
        waiter->awaited.erase(id);
      }
      waiters_.erase(first, last);
      return reply(Kind::done);
    }
    case Kind::add: {
      const auto amount = parse_integer(request.value);
      if (!amount) return false;
      std::string& counter = values_[key];
      return wire::add_to(counter, *amount) ? reply(Kind::done, counter) : reply(Kind::absent);
    }
    case Kind::get:
      if (const auto found = values_.find(key); found != values_.end()) {
        return reply(Kind::done, found->second);
      }
      if (client.awaited.size() == most_waiting_gets) return false;
      if (!client.awaited.emplace(request.id, key).second) return false;
      waiters_.emplace(key, Waiter{&client, request.id});
      return true;
    case Kind::cancel:
      return !stop_waiting(client, request.id) || reply(Kind::absent);
    default:
      return false;
  }
}

bool StoreService::stop_waiting(Client& client, std::uint32_t id) {
  const auto awaited = client.awaited.extract(id);
  if (awaited.empty()) return false;
  const auto [first, last] = waiters_.equal_range(awaited.mapped());
  waiters_.erase(std::find_if(first, last, [&](const auto& entry) {
    return entry.second == Waiter{&client, id};
  }));
  return true;
}

}  // namespace rw

#include "rendezvous/store_service.hpp"

#include "support/text.hpp"

namespace rw {
namespace {

using wire::Kind;

constexpr std::size_t most_waiting_gets = 4096;  // of one client, which needs a thread for each
constexpr std::size_t cost_of_entry = 128;       // besides its key and value

}  // namespace

bool StoreService::serve(Client& client) {
  std::string_view input = client.input;
  while (!client.is_behind()) {
    // These come first, so a get that is cancelled is never one that is due.
    if (!client.due.empty()) {
      const auto get = client.awaited.extract(client.due.front());
      client.due.pop_front();
      wire::append(client.output, {Kind::done, get.key(), {}, values_.at(get.mapped())});
      continue;
    }
    const wire::Parsed parsed = wire::parse(input);
    if (parsed.malformed) return false;
    if (!parsed.message) break;
    ++requests_;
    if (!act(client, *parsed.message)) return false;
    input.remove_prefix(parsed.size);
  }
  client.input.erase(0, client.input.size() - input.size());
  return true;
}

StoreService::Client* StoreService::take_woken() {
  return woken_.empty() ? nullptr : woken_.extract(woken_.begin()).value();
}

void StoreService::forget(Client& client) {
  while (!client.awaited.empty()) stop_waiting(client, client.awaited.begin()->first);
  woken_.erase(&client);
}

bool StoreService::act(Client& client, const wire::Message& request) {
  const std::string key(request.key);
  const auto found = values_.find(key);
  const auto reply = [&](Kind kind, std::string_view value = {}) {
    wire::append(client.output, {kind, request.id, {}, value});
    return true;
  };
  switch (request.kind) {
    case Kind::set:
      return reply(put(key, request.value) ? Kind::done : Kind::full);
    case Kind::add: {
      const auto amount = parse_integer(request.value);
      if (!amount) return false;
      std::string counter = found == values_.end() ? "" : found->second;
      if (!wire::add_to(counter, *amount)) return reply(Kind::absent);
      return put(key, counter) ? reply(Kind::done, counter) : reply(Kind::full);
    }
    case Kind::get:
      if (found != values_.end()) return reply(Kind::done, found->second);
      if (client.awaited.size() == most_waiting_gets) return false;
      if (!client.awaited.emplace(request.id, key).second) return false;
      waiters_[key].emplace(&client, request.id);
      return true;
    case Kind::cancel:
      if (!client.awaited.contains(request.id)) return true;
      stop_waiting(client, request.id);
      return reply(Kind::absent);
    default:
      return false;
  }
}

bool StoreService::put(const std::string& key, std::string_view value) {
  const auto cost = [&](std::string_view held) { return cost_of_entry + key.size() + held.size(); };
  const auto found = values_.find(key);
  const std::size_t room = room_ + (found == values_.end() ? 0 : cost(found->second));
  if (cost(value) > room) return false;
  room_ = room - cost(value);
  std::string(value).swap(values_[key]);  // assigning would keep the old value's memory
  const auto waiting = waiters_.extract(key);
  if (waiting.empty()) return true;
  for (const auto& [waiter, id] : waiting.mapped()) {
    waiter->due.push_back(id);
    woken_.insert(waiter);
  }
  return true;
}

void StoreService::stop_waiting(Client& client, std::uint32_t id) {
  const auto waiting = waiters_.find(client.awaited.extract(id).mapped());
  if (waiting == waiters_.end()) return;
  waiting->second.erase({&client, id});
  if (waiting->second.empty()) waiters_.erase(waiting);
}

}  // namespace rw

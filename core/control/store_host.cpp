#include "control/store_host.hpp"

#include "rendezvous/wire.hpp"

namespace rw::control {

using Kind = StoreRequest::Kind;

void StoreHost::serve(int process, const StoreRequest& request) {
  if (request.value.size() > longest_message) return;
  Table& table = tables_[request.group];
  table.used_at = overlay_.now();
  const Asker asker{process, request.id};
  if (request.kind == Kind::set || request.kind == Kind::add) {
    const auto [done, is_new] = table.changes.try_emplace(asker);
    if (is_new) done->second = change(table, request);
    answer(asker, done->second);
  } else if (const auto found = table.values.find(request.key); found != table.values.end()) {
    answer(asker, found->second);
  } else if (request.kind == Kind::await) {
    table.waiting[request.key].insert(asker);
  } else {
    answer(asker, std::nullopt);
  }
}

std::string StoreHost::change(Table& table, const StoreRequest& request) {
  std::string& value = table.values[request.key];
  if (request.kind == Kind::add) {
    return wire::add_to(value, request.amount) ? value : "";
  }
  value = request.value;
  if (const auto waiting = table.waiting.extract(request.key)) {
    for (const Asker& asker : waiting.mapped()) answer(asker, value);
  }
  return {};
}

void StoreHost::answer(const Asker& asker, std::optional<std::string> value) {
  overlay_.send(asker.first, StoreReply{asker.second, std::move(value)});
}

void StoreHost::sweep(const std::function<bool(std::uint64_t)>& is_open) {
  std::erase_if(tables_, [&](const auto& entry) {
    return (overlay_.now() - entry.second.used_at) / 2 > overlay_.terms().connect_timeout &&
           !is_open(entry.first);
  });
}

}  // namespace rw::control

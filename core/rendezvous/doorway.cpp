#include "rendezvous/doorway.hpp"

#include "rendezvous/handshake.hpp"
#include "rendezvous/hosting.hpp"
#include "rendezvous/torch_store.hpp"
#include "support/failure.hpp"
#include "support/text.hpp"

namespace rw {
namespace {

using namespace std::chrono_literals;
using std::chrono::nanoseconds;

constexpr const char* every_interface = "0.0.0.0";

// In torchrun's store: the `job` of our store's key, a space, and its URL. The note outlives a
// restart, which torchrun's nodes do not count alike, so only a call shows whether it is current.
constexpr const char* note_key = "rankwise/store";

// Debian maps a machine's own name to 127.0.1.1, which is not what other hosts take it to mean.
bool is_own_name(const Endpoint& endpoint) {
  if (endpoint.is_private || lower_case(endpoint.host).find("localhost") != std::string::npos) {
    return false;
  }
  const bool is_numeric = endpoint.host.find_first_not_of("0123456789.") == std::string::npos ||
                          endpoint.host.find(':') != std::string::npos;
  return !is_numeric && net::is_loopback(net::resolve(endpoint).front());
}

}  // namespace

Doorway::Doorway(const Venue& venue, const std::string& token)
    : is_torchruns_(venue.server == Venue::Server::torchrun),
      is_one_node_(venue.is_one_node),
      called_(std::get<Endpoint>(venue.location)),
      key_{token, venue.job} {
  if (venue.server != Venue::Server::process_0 || !is_own_name(called_)) return;
  if (const auto named = named_interface()) {
    called_.host = named->address;
  } else {
    listens_everywhere_ = !is_one_node_;
  }
}

Doorway::Served Doorway::serve(nanoseconds timeout) const {
  if (is_torchruns_) return serve_beside_torchrun(timeout);
  Endpoint listening = called_;
  if (listens_everywhere_) listening.host = every_interface;
  return {host_tcp_store(listening, key_), connect_tcp_store(called_, timeout, key_)};
}

std::shared_ptr<Store> Doorway::connect(nanoseconds timeout) const {
  return is_torchruns_ ? connect_through_torchrun(timeout)
                       : connect_tcp_store(called_, timeout, key_);
}

Doorway::Served Doorway::serve_beside_torchrun(nanoseconds timeout) const {
  static const std::string& job = *new std::string(new_token());
  const StoreKey key{key_.token, job};
  TorchStore torch(called_, Deadline(timeout));

  Endpoint called{called_.host, 0};
  Endpoint listening{every_interface, 0};
  if (const auto named = named_interface()) {
    called = listening = {named->address, 0};
  } else if (is_one_node_) {
    called = listening = {Interface{}.address, 0};
  } else if (!is_own_name(called_)) {
    called = listening = {address_towards(called_.host).value_or(Interface{}.address), 0};
  }
  std::shared_ptr<TcpStoreServer> server = host_tcp_store(listening, key);
  called.port = server->port();
  Served served{std::move(server), connect_tcp_store(called, timeout, key)};
  torch.set(note_key, job + " tcp://" + called.text());
  return served;
}

std::shared_ptr<Store> Doorway::connect_through_torchrun(nanoseconds timeout) const {
  const Deadline deadline(timeout);
  TorchStore torch(called_, deadline);
  std::string last = "it has not said in torchrun's store where to meet";
  for (Backoff backoff(250ms); !deadline.passed(); backoff.pause(deadline)) {
    const std::optional<std::string> note = torch.get(note_key);
    if (!note) break;
    const std::size_t space = note->find(' ');
    try {
      const StoreLocation location = parse_store_url(note->substr(space + 1), "its note");
      const auto* server = std::get_if<Endpoint>(&location);
      if (server == nullptr) continue;
      const StoreKey key{key_.token, note->substr(0, space)};
      int error = 0;
      const Deadline attempt(std::min<nanoseconds>(deadline.left(), handshake_patience));
      if (auto store = call_tcp_store(*server, attempt, key, error)) return store;
      last = fmt::format("nothing serves the store at {} ({})", server->text(), error_text(error));
    } catch (const Failure& failure) {
      last = failure.what();  // an old note's port may be anybody's by now
    }
  }
  fail(RW_ERROR_TIMEOUT,
       "process 0 did not arrive within {}: {}; check that it opens Rankwise too, or raise "
       "RANKWISE_CONNECT_TIMEOUT",
       describe_duration(timeout), last);
}

}  // namespace rw

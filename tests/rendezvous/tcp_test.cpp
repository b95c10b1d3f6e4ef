#include <poll.h>

#include <atomic>

#include "rendezvous/handshake.hpp"
#include "rendezvous/joining.hpp"
#include "rendezvous/store_service.hpp"
#include "rendezvous/stores.hpp"
#include "rendezvous/tcp_server.hpp"
#include "rendezvous/wire.hpp"

namespace test {
namespace {

using rw::Deadline;
using rw::Descriptor;
using rw::wire::Kind;

Descriptor call(const rw::Endpoint& endpoint) {
  int error = 0;
  return rw::net::connect_to(rw::net::resolve(endpoint).front(), Deadline(for_ever), error);
}

// Somebody else's server, which answers every caller alike and may then hang up.
class Stranger {
 public:
  Stranger(std::string answer, bool hangs_up)
      : thread_([this, answer = std::move(answer), hangs_up] {
          std::vector<Descriptor> callers;
          while (!done_) {
            rw::net::await(listener_, POLLIN, Deadline(10ms));
            int error = 0;
            Descriptor caller = rw::net::accept_from(listener_, error);
            std::string_view unsent = answer;
            if (caller && rw::net::send_some(caller, unsent) && !hangs_up) {
              callers.push_back(std::move(caller));
            }
          }
        }) {}

  ~Stranger() {
    done_ = true;
    thread_.join();
  }

  [[nodiscard]] std::string url() const {
    return "tcp://127.0.0.1:" + std::to_string(rw::net::local_port(listener_));
  }

 private:
  Descriptor listener_ = rw::net::listen_on({"127.0.0.1", 0});
  std::atomic<bool> done_ = false;
  std::thread thread_;
};

Descriptor call_as_client(const rw::Endpoint& endpoint) {
  Descriptor socket = call(endpoint);
  rw::Handshake handshake(rw::Handshake::Role::caller, {rw::wire::protocol});
  std::string input;
  for (std::string output; handshake.advance(input, output) == rw::Handshake::State::pending;) {
    REQUIRE(rw::net::send_all(socket, std::exchange(output, {}), Deadline(for_ever)));
    rw::net::await(socket, POLLIN, Deadline(for_ever));
    REQUIRE(rw::net::receive_some(socket, input));
  }
  return socket;
}

std::string encoded(const rw::wire::Message& message) {
  std::string bytes;
  rw::wire::append(bytes, message);
  return bytes;
}

// Gives what the server said before it hung up.
std::string await_hang_up(const Descriptor& socket) {
  std::string received;
  while (rw::net::await(socket, POLLIN, Deadline(for_ever)) &&
         rw::net::receive_some(socket, received)) {
  }
  return received;
}

TEST_CASE("a port in use is named") {
  const Stranger stranger("", false);
  check_join_fails(request_for(0, 2, stranger.url()), RW_ERROR_SETUP, "the port is in use");
}

TEST_CASE("something else on the port is not taken for the store") {
  const auto check = [](const Stranger& stranger, std::string_view behaviour,
                        std::chrono::nanoseconds timeout = for_ever) {
    rw::JoinRequest request = request_for(1, 2, stranger.url());
    request.timeout = timeout;
    check_join_fails(request, RW_ERROR_SETUP,
                     "not a Rankwise store of this version: it " + std::string(behaviour));
  };
  check({"HTTP/1.1 400\r\n", false}, "answered \"HTTP/1.1 400\\x0d\\x0a\"");
  check({"rankwise store 2?\n", false}, "answered");
  check({"", true}, "hangs up");
  check({"", false}, "did not answer within 5 s", 4s);
}

TEST_CASE("a process 0 that never arrives is named") {
  const ReservedPort port;
  rw::JoinRequest request = request_for(1, 2, port.url());
  request.timeout = 100ms;
  check_join_fails(request, RW_ERROR_TIMEOUT, "process 0 did not arrive within 0.1 s");
}

TEST_CASE("stray bytes end only the connection that sent them") {
  const rw::TcpStoreServer server({"127.0.0.1", 0});
  const rw::Endpoint endpoint{"127.0.0.1", server.port()};
  const auto store = rw::connect_tcp_store(endpoint, for_ever);
  auto waiting = std::async(std::launch::async, [&] { return store->get("key", for_ever); });
  const Descriptor silent = call(endpoint);

  const auto check_dropped = [](const Descriptor& socket, const std::string& bytes) {
    rw::net::send_all(socket, bytes, Deadline(for_ever));
    CHECK(await_hang_up(socket).empty());
  };
  for (const std::string& bytes :
       {std::string("GET / HTTP/1.1\r\n\r\n"), std::string(32 << 20, 'r'),
        encoded({Kind::set, 1, "key", "a stranger's"})}) {
    check_dropped(call(endpoint), bytes);
  }
  for (const std::string& bytes : {
           std::string(40, '\0'), '\1' + std::string(12, '\377'),  // sizes of 4 GiB
           encoded({Kind::done, 1}), encoded({Kind::add, 1, "counter", "many"}),
           encoded({Kind::get, 1, "key"}) + "\377",  // dropped while it waits
       }) {
    check_dropped(call_as_client(endpoint), bytes);
  }
  store->set("key", "value");
  CHECK(waiting.get() == "value");
}

TEST_CASE("a client that never reads its replies does not hold up the others") {
  const rw::TcpStoreServer server({"127.0.0.1", 0});
  const rw::Endpoint endpoint{"127.0.0.1", server.port()};
  const auto store = rw::connect_tcp_store(endpoint, for_ever);
  store->set("large", std::string(8 << 20, 'x'));
  std::string bytes = encoded({Kind::set, 0, "asked"});
  for (std::uint32_t id = 1; id < 200; ++id) rw::wire::append(bytes, {Kind::get, id, "large"});
  rw::wire::append(bytes, {Kind::set, 200, "all served"});
  const Descriptor deaf = call_as_client(endpoint);
  std::string_view unsent = bytes;
  REQUIRE(rw::net::send_some(deaf, unsent));
  CHECK(store->get("asked", for_ever));
  CHECK_FALSE(store->get("all served", 0s));
}

TEST_CASE("idle callers make way, the oldest first, and never for a client") {
  const rw::TcpStoreServer server({"127.0.0.1", 0});
  const rw::Endpoint endpoint{"127.0.0.1", server.port()};
  const auto earlier = rw::connect_tcp_store(endpoint, for_ever);
  std::vector<Descriptor> idle(rw::most_strangers + 10);
  for (Descriptor& socket : idle) socket = call(endpoint);
  CHECK(rw::connect_tcp_store(endpoint, for_ever)->add("counter", 1) == 1);
  CHECK(earlier->add("counter", 1) == 2);
  CHECK(rw::net::await(idle[9], POLLIN, Deadline(rw::handshake_patience / 2)));
}

TEST_CASE("many gets of one large value are answered only as fast as they are read") {
  rw::StoreService service;
  rw::StoreService::Client reader;
  rw::StoreService::Client writer;
  for (std::uint32_t id = 0; id < 4096; ++id) reader.input += encoded({Kind::get, id, "large"});
  writer.input = encoded({Kind::set, 0, "large", std::string(9 << 20, 'x')});
  REQUIRE((service.serve(reader) && service.serve(writer) && service.take_woken() == &reader));
  REQUIRE(service.serve(reader));
  CHECK(reader.output.size() < 2 * rw::wire::largest_value);
  CHECK(reader.due.size() == 4094);
}

TEST_CASE("a full store refuses what does not fit and keeps what it has") {
  rw::StoreService service(1000);
  rw::StoreService::Client client;
  const auto reply_to = [&](const rw::wire::Message& request) {
    client.input = encoded(request);
    REQUIRE(service.serve(client));
    return std::exchange(client.output, {});
  };
  const std::string value(600, 'x');
  CHECK(reply_to({Kind::set, 1, "a", value}) == encoded({Kind::done, 1}));
  CHECK(reply_to({Kind::set, 2, "b", value}) == encoded({Kind::full, 2}));
  CHECK(reply_to({Kind::set, 3, "a", value}) == encoded({Kind::done, 3}));
  CHECK(reply_to({Kind::get, 4, "a"}) == encoded({Kind::done, 4, {}, value}));
}

TEST_CASE("the store listens on the given address only") {
  const rw::TcpStoreServer server({"127.0.0.1", 0});
  CHECK(call({"127.0.0.1", server.port()}));
  // The address would be taken if the store listened on all.
  CHECK_NOTHROW(rw::net::listen_on({"127.0.0.2", server.port()}));
}

TEST_CASE("losing the server fails waiting and later calls") {
  std::optional<rw::TcpStoreServer> server(rw::Endpoint{"127.0.0.1", 0});
  const auto store = rw::connect_tcp_store({"localhost", server->port()}, for_ever);
  auto waiting = std::async(std::launch::async, [&] { store->get("key", for_ever); });
  server.reset();
  check_fails([&] { waiting.get(); }, RW_ERROR_PEER_LOST, "lost the connection");
  check_fails([&] { store->set("key", ""); }, RW_ERROR_PEER_LOST, "lost the connection");
  check_fails([&] { store->add("n", 1); }, RW_ERROR_PEER_LOST, "lost the connection");
}

TEST_CASE("a malformed URL is refused with its fault") {
  for (const auto& [url, fault] :
       std::vector<std::pair<std::string, std::string>>{{"localhost:29500", "is not a URL"},
                                                        {"env://", "unknown kind"},
                                                        {"file://", "has no path"},
                                                        {"tcp://localhost", "has no port"},
                                                        {"tcp://[::1]", "has no port"},
                                                        {"tcp://:29500", "has no host"},
                                                        {"tcp://::1:29500", "brackets"},
                                                        {"tcp://localhost:0", "1 to 65535"},
                                                        {"tcp://localhost:65536", "1 to 65535"},
                                                        {"tcp://localhost:http", "1 to 65535"},
                                                        {"tcp://localhost:1\n", "1\\x0a"}}) {
    check_join_fails(request_for(0, 2, url), RW_ERROR_SETUP, fault);
  }
  CHECK(std::get<rw::Endpoint>(rw::parse_store_url("TCP://[::1]:80", "")).host == "::1");
}

}  // namespace
}  // namespace test

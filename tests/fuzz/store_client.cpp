// The input is all that a server says to a client that makes one request of each kind.
#include <array>

#include "fuzz.hpp"
#include "rendezvous/socket.hpp"
#include "rendezvous/stores.hpp"
#include "support/failure.hpp"

int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  std::array<int, 2> ends{};
  fuzz::require(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends.data()) == 0,
                "there are sockets");
  const rw::Descriptor server(ends[0]);
  const auto store = rw::make_tcp_store(rw::Descriptor(ends[1]), "there", std::chrono::hours(1));
  std::string_view replies = fuzz::as_text(data, size);
  rw::net::send_some(server, replies);
  shutdown(server.get(), SHUT_WR);
  try {
    store->set("key", "value");
    store->get("key", std::chrono::hours(1));
    store->get("other", {});
    store->add("counter", 1);
  } catch (const rw::Failure& failure) {
    fuzz::require(failure.status != RW_ERROR_TIMEOUT, "a server that has hung up is not awaited");
  }
  return 0;
}

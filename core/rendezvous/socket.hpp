// TCP sockets that do not block, do not raise SIGPIPE and are closed on exec.
#pragma once

#include <sys/socket.h>

#include <string>
#include <string_view>
#include <vector>

#include "platform/descriptor.hpp"
#include "rendezvous/deadline.hpp"
#include "rendezvous/location.hpp"

namespace rw::net {

struct Address {
  sockaddr_storage storage{};
  socklen_t size = sizeof storage;

  [[nodiscard]] const sockaddr* raw() const { return reinterpret_cast<const sockaddr*>(&storage); }
};

/// Such as "10.0.0.7" or "fd00::7".
std::string numeric_host(const Address& address);
bool is_loopback(const Address& address);
Address local_address(const Descriptor& socket);

/// IPv4 addresses come first. Throws a `Failure` if there are none.
std::vector<Address> resolve(const Endpoint& endpoint);

/// Listens on that address only; port 0 picks a free one. Throws a `Failure` that names the cause.
Descriptor listen_on(const Endpoint& endpoint);
int local_port(const Descriptor& socket);

/// Raises the soft limit on descriptors, as far as is allowed, if so many would crowd the program.
void make_room_for_sockets(int count);

/// These give an empty descriptor on failure, with the reason in `error`. That is EACCES if another
/// user is at the other end of a private socket.
Descriptor accept_from(const Descriptor& listener, int& error);
Descriptor connect_to(const Address& address, const Deadline& deadline, int& error);
Descriptor connect_to_any(const std::vector<Address>& addresses, const Deadline& deadline,
                          int& error);

/// False if the deadline passes first. `events` are those of `poll`.
bool await(const Descriptor& socket, short events, const Deadline& deadline);

/// These two move what they can without waiting, and give false if the connection has ended.
bool send_some(const Descriptor& socket, std::string_view& unsent);
bool receive_some(const Descriptor& socket, std::string& received);

/// False if the connection ends or the deadline passes first.
bool send_all(const Descriptor& socket, std::string_view bytes, const Deadline& deadline);

}  // namespace rw::net

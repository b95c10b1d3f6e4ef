#include "rendezvous/socket.hpp"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/resource.h>
#include <sys/un.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "support/failure.hpp"
#include "support/text.hpp"

namespace rw::net {
namespace {

constexpr int socket_flags = SOCK_CLOEXEC | SOCK_NONBLOCK;

void turn_on(const Descriptor& socket, int level, int option) {
  const int on = 1;
  setsockopt(socket.get(), level, option, &on, sizeof on);
}

Descriptor new_socket(const Address& address) {
  Descriptor socket(::socket(address.storage.ss_family, SOCK_STREAM | socket_flags, 0));
  if (!socket) return socket;
  // Otherwise the connections of the job before would hold the port for a minute.
  turn_on(socket, SOL_SOCKET, SO_REUSEADDR);
  turn_on(socket, IPPROTO_TCP, TCP_NODELAY);
  return socket;
}

bool would_block() { return errno == EAGAIN || errno == EINTR; }

// In the abstract namespace, so that it goes with its process, however that ends.
Address private_address(const std::string& name) {
  sockaddr_un named{};
  named.sun_family = AF_UNIX;
  const std::size_t length = name.copy(&named.sun_path[1], sizeof named.sun_path - 1);
  Address address;
  std::memcpy(&address.storage, &named, sizeof named);
  address.size = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + 1 + length);
  return address;
}

// Such a socket has no permissions, so both ends ask who the other is.
bool leads_to_another_user(const Descriptor& socket) {
  if (local_address(socket).storage.ss_family != AF_UNIX) return false;
  ucred other{};
  socklen_t size = sizeof other;
  return getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &other, &size) != 0 ||
         other.uid != geteuid();
}

}  // namespace

bool is_loopback(const Address& address) {
  const std::string host = numeric_host(address);
  return host.starts_with("127.") || host == "::1";
}

std::string numeric_host(const Address& address) {
  std::array<char, NI_MAXHOST> host{};
  getnameinfo(address.raw(), address.size, host.data(), host.size(), nullptr, 0, NI_NUMERICHOST);
  return host.data();
}

Address local_address(const Descriptor& socket) {
  Address address;
  getsockname(socket.get(), reinterpret_cast<sockaddr*>(&address.storage), &address.size);
  return address;
}

std::vector<Address> resolve(const Endpoint& endpoint) {
  if (endpoint.is_private) return {private_address(endpoint.host)};
  addrinfo hints{};
  hints.ai_socktype = SOCK_STREAM;
  hints.ai_flags = AI_NUMERICSERV;
  addrinfo* found = nullptr;
  const int error =
      getaddrinfo(endpoint.host.c_str(), std::to_string(endpoint.port).c_str(), &hints, &found);
  if (error != 0) {
    fail(RW_ERROR_SETUP,
         "cannot find the store's host \"{}\": {}; set MASTER_ADDR or RANKWISE_STORE to the name "
         "or address of the host of process 0",
         printable(endpoint.host), gai_strerror(error));
  }
  std::vector<Address> addresses;
  for (const addrinfo* entry = found; entry != nullptr; entry = entry->ai_next) {
    Address address;
    address.size = entry->ai_addrlen;
    std::memcpy(&address.storage, entry->ai_addr, entry->ai_addrlen);
    addresses.push_back(address);
  }
  freeaddrinfo(found);
  std::stable_partition(addresses.begin(), addresses.end(), [](const Address& address) {
    return address.storage.ss_family == AF_INET;
  });
  return addresses;
}

Descriptor listen_on(const Endpoint& endpoint) {
  int error = 0;
  for (const Address& address : resolve(endpoint)) {
    Descriptor socket = new_socket(address);
    if (socket && bind(socket.get(), address.raw(), address.size) == 0 &&
        listen(socket.get(), SOMAXCONN) == 0) {
      return socket;
    }
    error = errno;
    // Clients would reach whoever has the port, so another address is no way out.
    if (error == EADDRINUSE) break;
  }
  if (error == EADDRINUSE) {
    fail(RW_ERROR_SETUP,
         "cannot serve the store at {}: the port is in use, by another program, another job or a "
         "second process with RANK 0; choose a free port with MASTER_PORT or RANKWISE_STORE",
         endpoint.text());
  }
  fail(RW_ERROR_SETUP,
       "cannot serve the store at {}: {}; MASTER_ADDR and MASTER_PORT, or RANKWISE_STORE, must "
       "name the host of process 0 and a port that it may use",
       endpoint.text(), error_text(error));
}

int local_port(const Descriptor& socket) {
  const Address address = local_address(socket);
  static_assert(offsetof(sockaddr_in, sin_port) == offsetof(sockaddr_in6, sin6_port));
  sockaddr_in start{};
  std::memcpy(&start, &address.storage, sizeof start);
  return ntohs(start.sin_port);
}

void make_room_for_sockets(int count) {
  const rlim_t wanted = 2 * static_cast<rlim_t>(count);  // the backend needs as many
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0 || limit.rlim_cur / 2 >= wanted) return;
  limit.rlim_cur = std::min(limit.rlim_max, limit.rlim_cur + wanted);
  setrlimit(RLIMIT_NOFILE, &limit);
}

Descriptor accept_from(const Descriptor& listener, int& error) {
  Descriptor socket(accept4(listener.get(), nullptr, nullptr, socket_flags));
  error = socket ? 0 : errno;
  if (socket && leads_to_another_user(socket)) error = EACCES;
  if (error != 0) return {};
  turn_on(socket, IPPROTO_TCP, TCP_NODELAY);
  return socket;
}

Descriptor connect_to(const Address& address, const Deadline& deadline, int& error) {
  Descriptor socket = new_socket(address);
  error = socket && connect(socket.get(), address.raw(), address.size) == 0 ? 0 : errno;
  if (error == EINPROGRESS || error == EINTR) {
    error = ETIMEDOUT;
    socklen_t size = sizeof error;
    if (await(socket, POLLOUT, deadline)) {
      getsockopt(socket.get(), SOL_SOCKET, SO_ERROR, &error, &size);
    }
  }
  if (error == 0 && leads_to_another_user(socket)) error = EACCES;
  if (error != 0) return {};
  // While nothing listens, the kernel may give this end the very port that it is calling.
  const Address local = local_address(socket);
  if (std::memcmp(&local.storage, &address.storage, address.size) == 0) {
    error = ECONNREFUSED;
    return {};
  }
  return socket;
}

Descriptor connect_to_any(const std::vector<Address>& addresses, const Deadline& deadline,
                          int& error) {
  // An address that drops packets must leave time for the others.
  constexpr std::chrono::nanoseconds patience = std::chrono::seconds(5);
  for (const Address& address : addresses) {
    const Deadline attempt(std::min(deadline.left(), patience));
    if (Descriptor socket = connect_to(address, attempt, error)) return socket;
  }
  return {};
}

bool await(const Descriptor& socket, short events, const Deadline& deadline) {
  do {
    pollfd watched{socket.get(), events, 0};
    if (poll(&watched, 1, deadline.milliseconds_left()) > 0) return true;
  } while (!deadline.passed());
  return false;
}

bool send_some(const Descriptor& socket, std::string_view& unsent) {
  const ssize_t count = send(socket.get(), unsent.data(), unsent.size(), MSG_NOSIGNAL);
  if (count < 0) return would_block();
  unsent.remove_prefix(static_cast<std::size_t>(count));
  return true;
}

bool receive_some(const Descriptor& socket, std::string& received) {
  std::array<char, 16384> bytes{};
  const ssize_t count = recv(socket.get(), bytes.data(), bytes.size(), 0);
  if (count < 0) return would_block();
  received.append(bytes.data(), static_cast<std::size_t>(count));
  return count > 0;
}

bool send_all(const Descriptor& socket, std::string_view bytes, const Deadline& deadline) {
  while (send_some(socket, bytes)) {
    if (bytes.empty()) return true;
    if (!await(socket, POLLOUT, deadline)) break;
  }
  return false;
}

}  // namespace rw::net

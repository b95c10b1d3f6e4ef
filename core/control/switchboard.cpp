#include "control/switchboard.hpp"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>

#include <algorithm>
#include <array>

#include "rendezvous/socket.hpp"

namespace rw::control {
namespace {

using namespace std::chrono_literals;

constexpr LinkId the_listener = 0;

// A neighbour that has stopped reading is cut off past this, and called again.
constexpr std::size_t longest_output = 8 * longest_frame;

// Then the call is made afresh, since the kernel's own retries grow minutes apart.
constexpr auto time_to_connect = 5s;

constexpr auto time_to_hang_up = 200ms;
constexpr int reads_per_turn = 16;

Descriptor start_call(const Card& card, int& error) {
  addrinfo hints{};
  hints.ai_socktype = SOCK_STREAM;
  hints.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV;
  addrinfo* found = nullptr;
  error = EADDRNOTAVAIL;
  if (getaddrinfo(card.host.c_str(), std::to_string(card.port).c_str(), &hints, &found) != 0) {
    return {};
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> address(found, freeaddrinfo);
  Descriptor socket(::socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  const int on = 1;
  const bool started =
      socket && setsockopt(socket.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) == 0 &&
      setsockopt(socket.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) == 0 &&
      (connect(socket.get(), found->ai_addr, found->ai_addrlen) == 0 || errno == EINPROGRESS);
  error = started ? 0 : errno;
  return socket;
}

}  // namespace

std::uint16_t Switchboard::listen(const std::string& address) {
  try {
    listener_ = net::listen_on({address, 0});
  } catch (const Failure&) {
    const int error = errno;
    fail(RW_ERROR_SETUP,
         "cannot listen for the job's other processes on {}: {}; check RANKWISE_INTERFACE and "
         "`ulimit -n`",
         address, error_text(error));
  }
  return static_cast<std::uint16_t>(net::local_port(listener_));
}

LinkId Switchboard::call(const Card& card) {
  Connection connection{{}, {Handshake::Role::caller, credentials_}, false, true};
  connection.socket = start_call(card, connection.error);
  connections_.emplace(++last_id_, std::move(connection));
  return last_id_;
}

void Switchboard::write(LinkId link, std::string_view bytes) {
  const auto found = connections_.find(link);
  if (found == connections_.end() || found->second.error != 0) return;
  Connection& connection = found->second;
  connection.output.append(bytes);
  if (connection.output.size() > longest_output) connection.error = ENOBUFS;
}

void Switchboard::cut(LinkId link) {
  const auto found = connections_.find(link);
  if (found == connections_.end()) return;
  const linger reset{1, 0};
  setsockopt(found->second.socket.get(), SOL_SOCKET, SO_LINGER, &reset, sizeof reset);
  connections_.erase(found);
}

void Switchboard::watch(std::vector<pollfd>& polled) {
  watched_ = {the_listener};
  polled.push_back({is_short_of_descriptors_ ? -1 : listener_.get(), POLLIN, 0});
  for (const auto& [id, connection] : connections_) {
    if (connection.error != 0) continue;  // the next tick ends it
    const bool writes = connection.is_connecting || !connection.output.empty();
    watched_.push_back(id);
    polled.push_back({connection.socket.get(), short(POLLIN | (writes ? POLLOUT : 0)), 0});
  }
}

void Switchboard::serve(std::span<const pollfd> polled, Overlay& overlay) {
  for (std::size_t i = 0; i < polled.size(); ++i) {
    if (polled[i].revents == 0) continue;
    const auto found = connections_.find(watched_[i]);
    if (watched_[i] == the_listener) {
      accept_callers();
    } else if (found != connections_.end() && found->second.is_connecting) {
      finish_call(watched_[i], overlay);
    } else {
      read(watched_[i], overlay);
    }
  }
}

void Switchboard::tick(Overlay& overlay) {
  is_short_of_descriptors_ = false;
  std::vector<LinkId> ending;
  for (auto& [id, connection] : connections_) {
    const Clock::duration age = overlay.now() - connection.since;
    const bool is_late = connection.is_incoming
                             ? !connection.is_admitted() && age > handshake_patience
                             : connection.is_connecting && age > time_to_connect;
    if (is_late) connection.error = ETIMEDOUT;
    if (connection.error != 0) ending.push_back(id);
  }
  for (const LinkId id : ending) {
    const Connection& connection = connections_.at(id);
    const int error = connection.error;
    const bool was_refused = connection.is_connecting && error == ECONNREFUSED;
    if (connection.is_admitted()) read(id, overlay);  // a goodbye may be there
    end(id, was_refused ? Ending::refused : Ending::broken, error_text(error), overlay);
  }
}

void Switchboard::accept_callers() {
  const auto is_stranger = [](const auto& entry) {
    return entry.second.is_incoming && !entry.second.is_admitted();
  };
  // Few at a time, so that a flood of strangers cannot push out a caller before it is served.
  for (int accepted = 0; listener_ && accepted < reads_per_turn; ++accepted) {
    int error = 0;
    Descriptor socket = net::accept_from(listener_, error);
    is_short_of_descriptors_ = error == EMFILE || error == ENFILE;
    if (!socket) return;
    if (std::cmp_greater_equal(std::ranges::count_if(connections_, is_stranger), most_strangers)) {
      cut(std::ranges::find_if(connections_, is_stranger)->first);
    }
    connections_.emplace(
        ++last_id_, Connection{std::move(socket), {Handshake::Role::listener, credentials_}, true});
  }
}

void Switchboard::finish_call(LinkId id, Overlay& overlay) {
  Connection& connection = connections_.at(id);
  int error = 0;
  socklen_t size = sizeof error;
  getsockopt(connection.socket.get(), SOL_SOCKET, SO_ERROR, &error, &size);
  if (error != 0) {
    return end(id, error == ECONNREFUSED ? Ending::refused : Ending::broken, error_text(error),
               overlay);
  }
  connection.is_connecting = false;
  shake_hands(id, overlay);
}

void Switchboard::read(LinkId id, Overlay& overlay) {
  std::array<char, 65536> bytes;  // NOLINT(*-member-init): recv fills what is used
  for (int turn = 0; turn < reads_per_turn; ++turn) {
    const auto found = connections_.find(id);
    if (found == connections_.end()) return;
    Connection& connection = found->second;
    const ssize_t count = recv(connection.socket.get(), bytes.data(), bytes.size(), 0);
    if (count < 0 && (errno == EAGAIN || errno == EINTR)) return;
    if (count < 0) return end(id, Ending::broken, error_text(), overlay);
    // A write that failed has taken the error that this read would have given.
    if (count == 0) {
      return end(id, connection.error == 0 ? Ending::closed : Ending::broken,
                 "it closed the connection", overlay);
    }
    const std::string_view received(bytes.data(), static_cast<std::size_t>(count));
    if (connection.is_admitted()) {
      overlay.received(id, received);
    } else {
      connection.input.append(received);
      shake_hands(id, overlay);
    }
  }
}

void Switchboard::shake_hands(LinkId id, Overlay& overlay) {
  Connection& connection = connections_.at(id);
  const Handshake::State state = connection.handshake.advance(connection.input, connection.output);
  if (state == Handshake::State::pending) return;
  if (state == Handshake::State::admitted) {
    const std::string rest = std::exchange(connection.input, {});
    overlay.admitted(id);
    overlay.received(id, rest);
    return;
  }
  flush(connection);
  const std::string why = "what listens there " + connection.handshake.problem();
  connections_.erase(id);
  overlay.ended(id, Ending::refused, why);
}

void Switchboard::end(LinkId id, Ending ending, const std::string& why, Overlay& overlay) {
  cut(id);
  overlay.ended(id, ending, why);
}

void Switchboard::flush(Connection& connection) {
  if (connection.output.empty() || connection.error != 0) return;
  std::string_view unsent = connection.output;
  if (!net::send_some(connection.socket, unsent)) connection.error = errno;
  connection.output.erase(0, connection.output.size() - unsent.size());
  if (connection.output.empty()) connection.output.shrink_to_fit();
}

void Switchboard::flush() {
  for (auto& [id, connection] : connections_) flush(connection);
}

void Switchboard::hang_up() {
  flush();
  const Deadline deadline(time_to_hang_up);
  for (auto& [id, connection] : connections_) {
    if (!connection.is_admitted()) continue;
    while (!connection.output.empty() && connection.error == 0 && !deadline.passed() &&
           net::await(connection.socket, POLLOUT, deadline)) {
      flush(connection);
    }
    // Closing over unread bytes resets the connection, which discards what is still to be sent.
    std::string unread;
    net::receive_some(connection.socket, unread);
  }
  drop();
}

void Switchboard::drop() {
  listener_.reset();
  connections_.clear();
}

}  // namespace rw::control

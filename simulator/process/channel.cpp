#include "process/channel.hpp"

#include <sys/socket.h>
#include <sys/un.h>

#include <array>
#include <cstdlib>
#include <filesystem>

#include "support/failure.hpp"
#include "support/text.hpp"

namespace rw::sim {
namespace {

// Calls `connect` or `bind` on a new socket.
Descriptor attach(const std::string& path, int flags,
                  int (*call)(int, const sockaddr*, socklen_t)) {
  sockaddr_un address{};
  address.sun_family = AF_UNIX;
  path.copy(address.sun_path, sizeof address.sun_path - 1);
  Descriptor socket(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | flags, 0));
  while (socket &&
         call(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) {
    if (errno != EINTR) return {};
  }
  return socket;
}

}  // namespace

Channel Channel::connect(const std::string& path) {
  Descriptor socket = attach(path, 0, ::connect);
  if (!socket) {
    fail(
        RW_ERROR_SETUP,
        "the simulator at {} does not answer ({}); start the program with `rankwise sim`, or unset "
        "RANKWISE_SIM_SOCKET",
        printable(path), error_text());
  }
  return Channel(std::move(socket));
}

bool Channel::send(std::string_view message) {
  const std::uint64_t length = message.size();
  std::array parts{std::string_view(reinterpret_cast<const char*>(&length), sizeof length),
                   message};
  while (!parts[0].empty() || !parts[1].empty()) {
    std::array vectors{iovec{const_cast<char*>(parts[0].data()), parts[0].size()},
                       iovec{const_cast<char*>(parts[1].data()), parts[1].size()}};
    msghdr header{};
    header.msg_iov = vectors.data();
    header.msg_iovlen = vectors.size();
    const ssize_t sent = sendmsg(socket_.get(), &header, MSG_NOSIGNAL);
    if (sent < 0 && errno == EINTR) continue;
    if (sent < 0) return false;
    const std::size_t of_length = std::min(static_cast<std::size_t>(sent), parts[0].size());
    parts[0].remove_prefix(of_length);
    parts[1].remove_prefix(static_cast<std::size_t>(sent) - of_length);
  }
  return true;
}

bool Channel::fill(void* to, std::size_t size, std::size_t& filled, bool block) {
  while (filled < size) {
    const ssize_t got = recv(socket_.get(), static_cast<char*>(to) + filled, size - filled,
                             block ? 0 : MSG_DONTWAIT);
    if (got < 0 && errno == EINTR) continue;
    if (got <= 0) {
      ended_ = got == 0 || errno != EAGAIN;
      return false;
    }
    filled += static_cast<std::size_t>(got);
  }
  return true;
}

std::optional<std::string> Channel::receive(bool block) {
  if (!fill(&length_, sizeof length_, length_filled_, block)) return std::nullopt;
  message_.resize(length_);
  if (!fill(message_.data(), message_.size(), message_filled_, block)) return std::nullopt;
  length_filled_ = message_filled_ = 0;
  return std::exchange(message_, {});
}

Listener::Folder::Folder() {
  // A socket's path is short, and LD_PRELOAD, which also points here, splits at spaces and colons.
  const std::string_view preferred = or_empty(std::getenv("TMPDIR"));
  const bool is_usable = preferred.starts_with('/') && preferred.size() < 64 &&
                         preferred.find_first_of(" :") == std::string_view::npos;
  const std::string parent(is_usable ? preferred : "/tmp");
  path = parent + "/rankwise-sim-XXXXXX";
  if (mkdtemp(path.data()) == nullptr) {
    fail(RW_ERROR_SETUP, "cannot make a folder in {} ({}); set TMPDIR to a writable one",
         printable(parent), error_text());
  }
}

Listener::Folder::~Folder() {
  std::error_code already_gone;
  std::filesystem::remove_all(path, already_gone);
}

Listener::Listener() : socket_(attach(path(), SOCK_NONBLOCK, ::bind)) {
  if (!socket_ || listen(socket_.get(), SOMAXCONN) != 0) {
    fail(RW_ERROR_SETUP, "cannot listen on {} ({}); set TMPDIR to a local folder",
         printable(path()), error_text());
  }
}

std::optional<Channel> Listener::accept() {
  Descriptor socket(accept4(socket_.get(), nullptr, nullptr, SOCK_CLOEXEC));
  if (socket) return Channel(std::move(socket));
  if (errno == EMFILE || errno == ENFILE) {
    fail(RW_ERROR_SETUP, "the ranks need more open files than are allowed; raise `ulimit -n`");
  }
  return std::nullopt;
}

}  // namespace rw::sim

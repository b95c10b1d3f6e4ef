#include "platform/fork_server.hpp"

#include <sys/socket.h>

#include <cstring>
#include <span>

#include "support/failure.hpp"

namespace rw {
namespace {

[[noreturn]] void fail_to_fork() {
  fail(RW_ERROR_SETUP,
       "the process that forks the ranks has gone, or has no room for more; check memory and "
       "`ulimit -u`, or run fewer at once");
}

void send_packet(int socket, std::string text, std::span<const int> descriptors) {
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof ForkRequest::streams)> control{};
  iovec bytes{text.data(), text.size()};
  msghdr message{};
  message.msg_iov = &bytes;
  message.msg_iovlen = 1;
  if (!descriptors.empty()) {
    message.msg_control = control.data();
    message.msg_controllen = CMSG_SPACE(descriptors.size_bytes());
    cmsghdr* header = CMSG_FIRSTHDR(&message);
    header->cmsg_level = SOL_SOCKET;
    header->cmsg_type = SCM_RIGHTS;
    header->cmsg_len = CMSG_LEN(descriptors.size_bytes());
    std::memcpy(CMSG_DATA(header), descriptors.data(), descriptors.size_bytes());
  }
  while (sendmsg(socket, &message, MSG_NOSIGNAL) < 0) {
    if (errno != EINTR) fail_to_fork();
  }
}

}  // namespace

pid_t request_forks(int server, int channel, Descriptor keeper_end,
                    const std::vector<ForkRequest>& children) {
  send_packet(server, "fork", std::array{keeper_end.get()});
  keeper_end.reset();
  pid_t keeper = 0;
  if (recv(channel, &keeper, sizeof keeper, 0) != sizeof keeper) fail_to_fork();
  for (const ForkRequest& child : children) {
    std::string entries;
    for (const auto& [name, value] : child.environment) {
      entries.append(name).append("=").append(value) += '\0';
    }
    send_packet(channel, std::move(entries) + '\0', child.streams);
  }
  send_packet(channel, "end", {});
  return keeper;
}

}  // namespace rw

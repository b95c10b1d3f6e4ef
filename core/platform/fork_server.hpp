// How a supervisor has its children forked by a process that has been through a slow start-up.
//
// That server finds a packet socket's number in RANKWISE_FORK_SERVER, and sends a packet on it once
// it is ready. Each packet that it then gets carries a channel. For that it forks a keeper, which
// sends its own process id on the channel, and reads a packet for each child until one has no
// descriptors. A packet holds NAME=VALUE entries that each end with a NUL, and carries the child's
// standard input, output and error. The keeper forks the children, and goes on as keeper.hpp says.
#pragma once

#include <sys/types.h>

#include <array>
#include <string>
#include <utility>
#include <vector>

#include "platform/descriptor.hpp"

namespace rw {

struct ForkRequest {
  std::vector<std::pair<std::string, std::string>> environment;
  std::array<int, 3> streams;
};

/// Has the server start a keeper at the far end of `channel`, and gives its process id. Takes
/// `keeper_end` over. Throws a `Failure` if the server has gone.
pid_t request_forks(int server, int channel, Descriptor keeper_end,
                    const std::vector<ForkRequest>& children);

}  // namespace rw

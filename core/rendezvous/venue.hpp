// Where a job's processes meet, from what the program, the user or the launcher says.
#pragma once

#include <optional>
#include <string>

#include "rendezvous/location.hpp"
#include "rendezvous/rendezvous.hpp"

namespace rw {

struct Venue {
  enum class Server : std::uint8_t {
    process_0,
    launcher,
    torchrun  // the store there is PyTorch's, in which process 0 says where it serves ours
  };

  StoreLocation location;
  Server server = Server::process_0;
  std::string job{};         // tells apart jobs that may come to the same place
  bool is_one_node = false;  // the launcher says that all processes are on this node
};

/// Nothing for a job of one process that names no store. Throws a `Failure` for a larger one.
std::optional<Venue> find_venue(const JoinRequest& request);

/// The first of a list such as "rack[2-3]n[07-09,11],login".
std::optional<std::string> first_slurm_host(std::string_view list);

}  // namespace rw

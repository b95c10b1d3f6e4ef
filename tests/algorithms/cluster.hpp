// Real UCX on one machine, passed off as several hosts.
#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "rankwise/rankwise.hpp"

namespace test {

using Program = std::function<void(rankwise::Communicator&)>;

/// Opens `ranks` ranks in this process and runs `program` on a thread for each.
void on_threads(int ranks, rankwise::Config config, const Program& program);

/// The same on UCX, with a letter of `layout` for each rank: in "aab", only the first two can map
/// each other's memory. One such job runs at a time.
void on_hosts(const std::string& layout, const Program& program, rankwise::Config config = {});

/// What the latest job's ranks have sent as messages.
struct Traffic {
  std::uint64_t bytes_within_hosts = 0;
  std::uint64_t bytes_between_hosts = 0;
};
Traffic traffic();

/// While it lives, the process seems to have `count` processors.
class Processors {
 public:
  explicit Processors(int count);
  ~Processors();
  Processors(const Processors&) = delete;
  Processors& operator=(const Processors&) = delete;
};

}  // namespace test

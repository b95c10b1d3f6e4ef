#pragma once

#include <memory>
#include <set>

#include "platform/process_watch.hpp"
#include "platform/supervisor.hpp"
#include "process/channel.hpp"
#include "process/protocol.hpp"

namespace rw::sim {

class Job;

/// What `rankwise sim` knows of a process that has opened its lifeline.
struct Peer {
  int pid = 0;
  int origin = 0;
  bool is_python = false;
  bool is_launched = false;           // by `rankwise sim` itself, which then sees it end
  std::optional<Channel> lifeline;    // until it ends or is let go
  std::optional<ProcessWatch> watch;  // unless it is launched

  Job* job = nullptr;  // while it is a rank
  Claim claim;
  bool was_rank = false;

  std::set<int> foreground_threads;
  int watcher_thread = 0;
  std::optional<rw_site> position;
  Handling handling;
  std::optional<Mishap> mishap;
  std::optional<ChildExit> farewell;
};

using PeerPtr = std::shared_ptr<Peer>;

/// How a process ended.
struct Ending {
  ChildExit exit;
  std::optional<Mishap> mishap{};
  bool by_launcher = false;  // it was, or may have been, killed by the process that started it

  /// Such as "uncaught exception: ValueError: no data (train.py:7)".
  [[nodiscard]] std::string describe() const {
    if (!mishap || mishap->words.cause.empty()) return {};
    const LastWords& words = mishap->words;
    return words.site.file == nullptr
               ? words.cause
               : fmt::format("{} (at {})", words.cause, rw::describe(words.site));
  }
};

}  // namespace rw::sim

// The keeper is a process between a supervisor and its children. It adopts their orphans, and kills
// them all when its channel to the supervisor closes, which happens even if the supervisor is
// killed. It is forked from a process that may have threads, so it never allocates.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <span>
#include <vector>

namespace rw {

struct ChildPlan {
  std::vector<char*> arguments;  // both end with a null pointer; none if another child forks it
  std::vector<char*> environment;
  int input = -1;
  int output = -1;
  int errors = -1;
  std::vector<int> inherited;  // further descriptors that it keeps
  pid_t pid = 0;               // once it has been started
};

/// What the keeper sends, a packet each: `started` for every child in turn, unless one is
/// `not_started`, and then `ended` as they end, or `orphan_ended` for an adopted process.
struct KeeperNews {
  enum class Kind : std::int32_t { started, not_started, ended, orphan_ended };

  Kind kind = Kind::started;
  std::int32_t child = 0;  // its index, or an orphan's process id
  std::int32_t value = 0;  // by kind: the process id, the errno or the wait status
};

/// The keeper's whole life. Call it in a new child, with every signal blocked.
[[noreturn]] void run_keeper(std::span<ChildPlan> children, int channel);

}  // namespace rw

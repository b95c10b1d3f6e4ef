#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <string>

namespace rw {

/// Chooses among a process's threads, by the kernel's numbers for them.
using ThreadFilter = std::function<bool(int)>;

/// The kernel's number for the calling thread.
int this_thread_id();

/// 0 if it cannot be seen.
std::size_t thread_count(int pid);

/// Whether the chosen threads of a descendant process are all in a wait that only one of its other
/// threads could end, such as a join or an untimed condition wait. False if that cannot be seen.
bool threads_are_parked(int pid, const ThreadFilter& counts);

/// The name of a chosen thread of this process that can go on without another of its threads, or
/// that cannot be seen. `counts` gets a thread's number and name.
std::optional<std::string> find_unparked_thread(
    const std::function<bool(int, const std::string&)>& counts);

/// Names the calling thread for a scope, and so for good the threads that it starts meanwhile.
class ThreadNameScope {
 public:
  explicit ThreadNameScope(const char* name);
  ~ThreadNameScope();
  ThreadNameScope(const ThreadNameScope&) = delete;
  ThreadNameScope& operator=(const ThreadNameScope&) = delete;

 private:
  char before_[16]{};
};

/// Whether they all wait with no time limit, for a thread, a child, a signal or input.
bool threads_wait_for_others(int pid, const ThreadFilter& counts);

/// Whether a thread sleeps in an event loop, with or without a time limit.
bool thread_polls_descriptors(int pid, int thread);

}  // namespace rw

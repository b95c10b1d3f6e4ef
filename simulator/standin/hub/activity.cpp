#include "standin/hub/activity.hpp"

#include "platform/threads.hpp"

namespace rw::standin {
namespace {

using namespace std::chrono_literals;

constexpr auto patience_if_all_wait = 1s;
// A launcher that polls its children cannot be told from one that sleeps before it starts the next.
constexpr auto patience_if_launchers_poll = 10s;

/// The threads of a process.
class Threads {
 public:
  Threads(const Machine& machine, int pid) : pid_(pid) {
    for (const Caller& caller : machine.callers) {
      if (caller.process.pid != pid) continue;
      (caller.is_in_call ? in_calls_ : between_calls_).insert(caller.thread_id);
      uses_mpi_ = caller.process.uses_mpi;
    }
  }

  [[nodiscard]] bool are_parked() const {
    if (in_calls_.empty()) return false;
    return thread_count(pid_) == in_calls_.size() || threads_are_parked(pid_, others());
  }

  [[nodiscard]] bool wait_for_others() const { return threads_wait_for_others(pid_, others()); }

 private:
  // MPI keeps threads of its own in event loops.
  [[nodiscard]] bool is_of_mpi(int thread) const {
    return uses_mpi_ && thread != pid_ && !between_calls_.contains(thread) &&
           thread_polls_descriptors(pid_, thread);
  }

  [[nodiscard]] ThreadFilter others() const {
    return [this](int thread) { return !in_calls_.contains(thread) && !is_of_mpi(thread); };
  }

  int pid_;
  std::set<int> in_calls_;
  std::set<int> between_calls_;
  bool uses_mpi_ = false;
};

}  // namespace

bool may_run(const Machine& machine, const Process& process) {
  return !Threads(machine, process.pid).are_parked();
}

std::optional<std::chrono::seconds> patience_with(const Machine& machine,
                                                  const std::vector<ProcessEntry>& descendants) {
  std::set<int> users;
  for (const Process& process : machine.processes) {
    if (process.uses_cuda && !process.has_ended) users.insert(process.pid);
  }
  std::set<int> parents;
  for (const ProcessEntry& entry : descendants) parents.insert(entry.parent);
  std::chrono::seconds patience = 0s;
  for (const ProcessEntry& entry : descendants) {
    if (entry.has_ended && users.contains(entry.pid)) return std::nullopt;  // news is on its way
    const Threads threads(machine, entry.pid);
    if (entry.has_ended || threads.are_parked()) continue;
    if (threads.wait_for_others()) {
      patience = std::max(patience, patience_if_all_wait);
    } else if (parents.contains(entry.pid) && !users.contains(entry.pid)) {
      patience = patience_if_launchers_poll;
    } else {
      return std::nullopt;
    }
  }
  return patience;
}

}  // namespace rw::standin

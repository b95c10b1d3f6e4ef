#include "standin/hub/activity.hpp"

#include "platform/threads.hpp"

namespace rw::standin {
namespace {

using namespace std::chrono_literals;

constexpr auto patience_if_all_wait = 1s;
// A launcher that polls its children cannot be told from one that sleeps before it starts the next.
constexpr auto patience_if_launchers_poll = 10s;

std::set<int> threads_in_calls(const Machine& machine, int pid) {
  std::set<int> threads;
  for (const Caller& caller : machine.callers) {
    if (caller.process.pid == pid && caller.is_in_call) threads.insert(caller.thread_id);
  }
  return threads;
}

bool is_parked(int pid, const std::set<int>& in_calls) {
  if (in_calls.empty()) return false;
  return thread_count(pid) == in_calls.size() ||
         threads_are_parked(pid, [&](int thread) { return !in_calls.contains(thread); });
}

}  // namespace

bool may_run(const Machine& machine, const Process& process) {
  return !is_parked(process.pid, threads_in_calls(machine, process.pid));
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
    const std::set<int> in_calls = threads_in_calls(machine, entry.pid);
    if (entry.has_ended || is_parked(entry.pid, in_calls)) continue;
    if (threads_wait_for_others(entry.pid,
                                [&](int thread) { return !in_calls.contains(thread); })) {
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

#include "standin/hub/verdict.hpp"

#include "standin/hub/activity.hpp"
#include "standin/hub/help.hpp"
#include "standin/machine/calls.hpp"

namespace rw::standin {
namespace {

using rankwise::sim::Verdict;

// The engine does not know of these waits, or takes them to last.
bool may_end_unseen(const Caller& caller) {
  return caller.is_in_call && (caller.is_stopped || caller.asking_since ||
                               caller.engine.state == sim::Thread::State::running);
}

sim::MayRun judge_of_processes(const Machine& machine) {
  return [&machine](const sim::Process& in_engine) {
    const Process& process = *std::next(machine.processes.begin(), in_engine.index);
    return may_run(machine, process) ||
           std::ranges::any_of(machine.callers, [&](const Caller& one) {
             return &one.process == &process && may_end_unseen(one);
           });
  };
}

/// While it lives, the engine takes the threads that are in a query to be running.
class QueriesAside {
 public:
  explicit QueriesAside(const Machine& machine) {
    for (const Caller& caller : machine.callers) {
      if (!caller.asking_since) continue;
      aside_.emplace_back(&caller.engine,
                          std::exchange(caller.engine.state, sim::Thread::State::running));
    }
  }
  ~QueriesAside() {
    for (const auto& [thread, state] : aside_) thread->state = state;
  }
  QueriesAside(const QueriesAside&) = delete;
  QueriesAside& operator=(const QueriesAside&) = delete;

 private:
  std::vector<std::pair<sim::Thread*, sim::Thread::State>> aside_;
};

const Process* first_with_refusal(const Machine& machine) {
  const Process* first = nullptr;
  for (const Process& process : machine.processes) {
    if (process.last_refusal.empty()) continue;
    if (first == nullptr || process.engine.first_rank < first->engine.first_rank) first = &process;
  }
  return first;
}

// By the calls themselves, since the engine does not see them all.
std::vector<Finding::Call> whereabouts(const Machine& machine) {
  std::vector<Finding::Call> rows;
  std::set<const Process*> waiting;
  for (const Caller& caller : machine.callers) {
    if (!caller.is_in_call) continue;
    const char* state = caller.is_stopped ? "stopped" : caller.asking_since ? "polls" : "waits";
    const char* call =
        std::string_view(caller.call).starts_with("__") ? "nvcc's code" : caller.call;
    rows.push_back(row(rank_of(caller), call, caller.site, state));
    waiting.insert(&caller.process);
  }
  for (const Process& process : machine.processes) {
    if (waiting.contains(&process)) continue;
    add_last_seen(process, process.has_ended ? "ended" : "running", rows);
  }
  std::ranges::stable_sort(rows, {}, &Finding::Call::ranks);
  fold(rows);
  return rows;
}

// The engine knows a process's last call, which may be a copy, or another of its ranks'.
void correct_last_calls(const Machine& machine, Finding& finding) {
  std::vector<Finding::Call> rows;
  for (const Finding::Call& call : finding.calls) {
    std::vector<Finding::Call> known;
    if (call.op == "ended" || call.op == "failed" || call.op == "left the group") {
      for (const Process& process : machine.processes) add_last_seen(process, call.op, known);
    }
    std::erase_if(known, [&](const Finding::Call& one) {
      return !std::ranges::binary_search(call.ranks, one.ranks.front());
    });
    std::ranges::sort(known, {}, &Finding::Call::ranks);
    if (known.empty()) known.push_back(call);
    rows.insert(rows.end(), known.begin(), known.end());
  }
  finding.calls = std::move(rows);
  fold(finding.calls);
}

// Why a run with no error is still not known to be clean; empty if it is.
std::string doubt_about(const Machine& machine, const Ending& ending) {
  if (!machine.obstacles.empty()) return machine.obstacles.begin()->second;
  if (!ending.limit.empty()) return ending.limit;
  if (std::ranges::none_of(machine.processes, &Process::has_tried_nccl)) {
    if (!ending.failure) return "the program made no NCCL communicator, so nothing was checked";
    fail(RW_ERROR_SETUP, "the program {}; it had made no NCCL communicator",
         printable(describe_exit(*ending.failure, first_with_refusal(machine))));
  }
  return ending.failure ? "no rank is at fault, but the program " + ending.failure->describe() : "";
}

}  // namespace

bool has_hang(const Machine& machine) {
  const QueriesAside aside(machine);
  return machine.engine.has_hang(judge_of_processes(machine));
}

bool has_gathering(const Machine& machine) { return !explain_gatherings(machine).empty(); }

bool every_user_waits(const Machine& machine) {
  std::set<const Process*> waiting;
  for (const Caller& caller : machine.callers) {
    if (caller.is_in_call) waiting.insert(&caller.process);
  }
  return !waiting.empty() && std::ranges::all_of(machine.processes, [&](const Process& process) {
    return process.has_ended || !process.uses_cuda || waiting.contains(&process);
  });
}

std::string describe_exit(const ChildExit& exit, const Process* process) {
  if (process == nullptr || process->last_refusal.empty()) return exit.describe();
  return fmt::format("{}, after {}", exit.describe(), process->last_refusal);
}

sim::Report judge(Machine& machine, const Ending& ending) {
  const std::string doubt = doubt_about(machine, ending);
  if (ending.none_will_come) {
    for (Finding& finding : explain_gatherings(machine)) {
      machine.engine.record(std::move(finding), sim::Ledger::end_of_time);
    }
  }
  const QueriesAside aside(machine);
  const std::string waived_hang =
      ending.none_will_come ? "the program hangs, which was waived" : "";
  sim::Report report =
      machine.engine.finish(judge_of_processes(machine), doubt.empty() ? waived_hang : doubt);
  report.ranks = std::max(static_cast<int>(machine.ranks.size()), machine.most_ranks);
  report.repeatable = !ending.was_cut_short && ending.limit.empty();
  if (report.verdict == Verdict::inconclusive) report.waiting = whereabouts(machine);
  if (report.verdict == Verdict::bug && !machine.obstacles.empty()) report.notes.push_back(doubt);
  for (Finding& finding : report.findings) {
    correct_last_calls(machine, finding);
    use_nccl_help(finding);
  }
  if (machine.lacks_lines && (report.verdict != Verdict::clean || !report.findings.empty())) {
    report.notes.emplace_back("some calls have no file and line; compile the program with -g");
  }
  return report;
}

}  // namespace rw::standin

#include "engine/hangs.hpp"

#include <numeric>

#include "analysis/stalls.hpp"

namespace rw::sim {
namespace {

std::vector<int> sorted(const std::set<int>& ranks) { return {ranks.begin(), ranks.end()}; }

Stall stall_of(const Meeting& meeting) {
  const Group& group = *meeting.group;
  Stall stall{&group.identity, &group.history, &group.crossing};
  for (std::size_t place = 0; place < meeting.ops.size(); ++place) {
    const Member& member = group.member(meeting.rank_at(place));
    const Process& process = *member.process;
    Stall::Party& party = stall.parties.emplace_back();
    party.rank = group.identity.world_rank(meeting.rank_at(place));
    party.process = static_cast<std::uint64_t>(process.index);
    if (const OpPtr& op = meeting.ops[place]) {
      party.call = &op->call;
      const auto ahead = std::find_if(op->after.begin(), op->after.end(),
                                      [](const OpPtr& earlier) { return !earlier->ended; });
      if (ahead != op->after.end()) party.behind = &(*ahead)->call;
    } else if (member.closed || process.ended) {
      party.gone = last_seen(process, process.ended ? "ended" : "left the group");
    }
  }
  return stall;
}

// Whether no rank waits for the meeting, as the only one to have come has run ahead.
bool is_only_buffered(const Meeting& meeting) {
  return meeting.issued == 1 && meeting.first().eager;
}

std::optional<Finding> explain_absence(const Meeting& meeting) {
  std::optional<Finding> finding = explain_absence(stall_of(meeting));
  if (!finding) return std::nullopt;
  finding->notes.push_back(is_only_buffered(meeting)
                               ? loss_note(meeting.group->model)
                               : hang_note(meeting.group->model, finding->kind));
  return finding;
}

const char* state_of(const Process& process) {
  if (process.health == Process::Health::sound) return process.ended ? "ended" : "running";
  return process.health == Process::Health::crashed ? "crashed" : "stalled";
}

Finding::Call joining_row(const Process& process) {
  return row(process.first_rank, "open", process.joining->site);
}

std::optional<Finding> explain_failed_join(const std::vector<Process>& processes) {
  std::vector<Finding::Call> waiting;
  std::vector<Finding::Call> ended;
  std::set<int> gone;
  for (const Process& process : processes) {
    if (process.joining) {
      waiting.push_back(joining_row(process));
    } else if (process.ended) {
      ended.push_back(last_seen(process, "ended"));
      gone.insert(ended.back().ranks.begin(), ended.back().ranks.end());
    }
  }
  if (waiting.empty() || ended.empty()) return std::nullopt;
  waiting.insert(waiting.end(), ended.begin(), ended.end());
  return make_finding(FindingKind::missing_rank,
                      describe_ranks(sorted(gone)) + " ended without opening the job",
                      std::move(waiting));
}

Finding explain_disagreement(const Meeting& meeting) {
  const Stall stall = stall_of(meeting);
  Finding finding = make_finding(
      FindingKind::deadlock, stall.subject() + " never ends, because the ranks' calls do not match",
      stall.issued_rows());
  finding.help = "fix the mismatch";
  return finding;
}

Finding explain_cycle(const HangGraph::Cycle& cycle, const HangGraph& graph) {
  std::vector<Stall> stalls;
  stalls.reserve(cycle.meetings.size());
  for (const Meeting* meeting : cycle.meetings) stalls.push_back(stall_of(*meeting));
  std::vector<Finding::Call> joining;
  joining.reserve(cycle.joining.size());
  for (const Thread* thread : cycle.joining) joining.push_back(joining_row(*thread->process));
  Finding finding = explain_cycle(stalls, std::move(joining));
  if (!cycle.meetings.empty()) {
    const Group& group = *cycle.meetings.front()->group;
    const auto is_transfer = [](const Meeting* meeting) { return meeting->is_transfer; };
    if (rules_of(group.model).on_gpu ||
        std::any_of(cycle.meetings.begin(), cycle.meetings.end(), is_transfer)) {
      finding.notes.push_back(hang_note(group.model, FindingKind::deadlock));
    }
  }
  std::vector<int> blocked;
  for (const Thread* thread : graph.stuck_threads()) {
    blocked.push_back(thread->awaited.empty() ? thread->process->first_rank
                                              : thread->awaited[0]->world_rank);
  }
  note_also_blocked(finding, std::move(blocked));
  return finding;
}

}  // namespace

Finding::Call last_seen(const Process& process, const char* state) {
  Finding::Call line = rw::last_seen(0, state, process.last_call, process.last_site);
  line.ranks.resize(static_cast<std::size_t>(process.rank_count));
  std::iota(line.ranks.begin(), line.ranks.end(), process.first_rank);
  return line;
}

std::optional<Finding> explain_unreceived(const Meeting& meeting) {
  const Op& op = meeting.first();
  const bool is_lost = is_only_buffered(meeting) && !op.call.bookkeeping;
  if (!is_lost || may_give_up(*meeting.group, meeting.group->member(op.call.peer))) {
    return std::nullopt;
  }
  return explain_absence(meeting);
}

std::vector<Finding> explain_hangs(const HangGraph& graph, const std::vector<Process>& processes) {
  std::vector<Finding> findings;
  if (graph.stuck_threads().empty()) return findings;
  if (auto finding = explain_failed_join(processes)) findings.push_back(std::move(*finding));
  std::set<const Group*> explained;  // a group's later collectives lack the same ranks
  for (const Meeting* meeting : graph.stuck_meetings()) {
    if (!meeting->is_transfer && explained.contains(meeting->group)) continue;
    auto finding = meeting->fate == Meeting::Fate::hangs ? explain_disagreement(*meeting)
                                                         : explain_absence(*meeting);
    if (!finding) continue;
    if (!meeting->is_transfer) explained.insert(meeting->group);
    findings.push_back(std::move(*finding));
  }
  // The same mistake in a thousand pairs of ranks is still one cause, and each costs a pass.
  constexpr std::size_t most_cycles = 16;
  const std::vector<HangGraph::Cycle> cycles = graph.cycles();
  for (std::size_t i = 0; i < std::min(cycles.size(), most_cycles); ++i) {
    findings.push_back(explain_cycle(cycles[i], graph));
  }
  return findings;
}

std::vector<Finding::Call> whereabouts(const std::vector<Process>& processes) {
  std::vector<Finding::Call> rows;
  for (const Process& process : processes) {
    const std::size_t before = rows.size();
    if (process.joining) rows.push_back(joining_row(process));
    for (const Thread& thread : process.threads) {
      const auto open = std::find_if(thread.awaited.begin(), thread.awaited.end(),
                                     [](const OpPtr& op) { return !op->ended; });
      if (open == thread.awaited.end()) continue;
      const Op& op = **open;
      rows.push_back(call_row(op.meeting != nullptr ? &op.meeting->group->identity : nullptr,
                              op.world_rank, op.call, thread.gives_up_at ? "polls" : "waits"));
    }
    if (rows.size() == before) rows.push_back(last_seen(process, state_of(process)));
  }
  fold(rows);
  return rows;
}

}  // namespace rw::sim

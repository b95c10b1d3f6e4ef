#include "engine/hangs.hpp"

#include <numeric>

#include "analysis/matching.hpp"
#include "engine/crossings.hpp"

namespace rw::sim {
namespace {

std::vector<int> sorted(const std::set<int>& ranks) { return {ranks.begin(), ranks.end()}; }

Finding::Call call_row(const Op& op, const std::string& state = {}) {
  Finding::Call line = row(op.world_rank, op.call);
  const Group* group = op.meeting != nullptr ? op.meeting->group : nullptr;
  const auto add = [&](const char* joint, const std::string& text) {
    if (!text.empty()) line.detail += (line.detail.empty() ? "" : joint) + text;
  };
  if (group != nullptr && is_transfer(op.call.kind)) {
    add(", ", fmt::format("{} rank {}", op.call.kind == RW_OP_SEND ? "to" : "from",
                          group->identity.world_rank(op.call.peer)));
  }
  if (group != nullptr && group->identity.name != "world") {
    add(", ", fmt::format("group \"{}\"", group->identity.name));
  }
  add(": ", state);
  return line;
}

std::vector<Finding::Call> issued_rows(const Meeting& meeting) {
  std::vector<Finding::Call> rows;
  for (const OpPtr& op : meeting.ops) {
    if (op) rows.push_back(call_row(*op));
  }
  return rows;
}

std::optional<Finding> explain_absence(const Meeting& meeting) {
  const Group& group = *meeting.group;
  std::vector<Finding::Call> rows = issued_rows(meeting);
  std::set<int> gone;
  for (std::size_t place = 0; place < meeting.ops.size(); ++place) {
    const Member& member = group.member(meeting.rank_at(place));
    if (meeting.ops[place] || !(member.closed || member.process->ended)) continue;
    const int rank = group.identity.world_rank(meeting.rank_at(place));
    gone.insert(rank);
    rows.push_back(last_seen(*member.process, member.process->ended ? "ended" : "left the group"));
    rows.back().ranks = {rank};
  }
  if (gone.empty()) return std::nullopt;

  const Call& call = meeting.first().call;
  const FindingKind kind =
      meeting.is_transfer ? FindingKind::unmatched_p2p : FindingKind::missing_rank;
  Finding finding =
      make_finding(kind,
                   meeting.is_transfer
                       ? fmt::format("a {} has no matching {} in group \"{}\"", call.name(),
                                     call.kind == RW_OP_SEND ? "recv" : "send", group.identity.name)
                       : fmt::format("{} never {} {}", describe_ranks(sorted(gone)),
                                     gone.size() == 1 ? "reaches" : "reach",
                                     describe_collective(group.identity, call)),
                   std::move(rows));
  finding.agreed = group.history.calls(group.identity);
  if (!meeting.is_transfer) show_crossing(group, finding);
  finding.notes.push_back(meeting.first().eager ? "UCX would buffer the message and then lose it"
                                                : hang_note(group.model, kind));
  return finding;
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
  Finding finding =
      make_finding(FindingKind::deadlock,
                   describe_collective(meeting.group->identity, meeting.first().call) +
                       " never ends, because the ranks' calls do not match",
                   issued_rows(meeting));
  finding.help = "fix the mismatch";
  return finding;
}

// Adds the meeting's calls, each with what it waits for. True if a thread waits for its own
// process.
bool add_cycle_rows(const Meeting& meeting, std::vector<Finding::Call>& rows) {
  const Group& group = *meeting.group;
  std::set<int> late;
  std::set<const Process*> absent;
  for (std::size_t place = 0; place < meeting.ops.size(); ++place) {
    const OpPtr& op = meeting.ops[place];
    if (!op || op->blockers > 0) late.insert(group.identity.world_rank(meeting.rank_at(place)));
    if (!op) absent.insert(group.member(meeting.rank_at(place)).process);
  }
  const std::string waits = "waits for " + describe_ranks(sorted(late));
  bool waits_for_itself = false;
  for (const OpPtr& op : meeting.ops) {
    if (!op) continue;
    waits_for_itself = waits_for_itself || absent.contains(op->process);
    const auto ahead = std::find_if(op->after.begin(), op->after.end(),
                                    [](const OpPtr& earlier) { return !earlier->ended; });
    rows.push_back(call_row(*op, ahead == op->after.end()
                                     ? waits
                                     : fmt::format("queued behind {} at {}", (*ahead)->call.name(),
                                                   describe((*ahead)->call.site))));
  }
  return waits_for_itself;
}

Finding explain_cycle(const HangGraph::Cycle& cycle, const HangGraph& graph) {
  std::vector<Finding::Call> rows;
  bool waits_for_itself = false;
  for (const Meeting* meeting : cycle.meetings) {
    waits_for_itself = add_cycle_rows(*meeting, rows) || waits_for_itself;
  }
  for (const Thread* thread : cycle.joining) rows.push_back(joining_row(*thread->process));
  std::stable_sort(rows.begin(), rows.end(), [](auto& a, auto& b) { return a.ranks < b.ranks; });
  Finding finding = make_finding(FindingKind::deadlock, {}, std::move(rows));
  finding.message =
      describe_ranks(finding.ranks) +
      (finding.ranks.size() == 1 ? " waits for its own process" : " wait for each other");
  if (!cycle.meetings.empty()) {
    const Group& group = *cycle.meetings.front()->group;
    finding.agreed = group.history.calls(group.identity);
    const auto is_transfer = [](const Meeting* meeting) { return meeting->is_transfer; };
    if (rules_of(group.model).on_gpu ||
        std::any_of(cycle.meetings.begin(), cycle.meetings.end(), is_transfer)) {
      finding.notes.push_back(hang_note(group.model, FindingKind::deadlock));
    }
  }
  std::set<int> others;
  for (const Thread* thread : graph.stuck_threads()) {
    const int rank =
        thread->awaited.empty() ? thread->process->first_rank : thread->awaited[0]->world_rank;
    if (!std::binary_search(finding.ranks.begin(), finding.ranks.end(), rank)) others.insert(rank);
  }
  if (!others.empty()) finding.notes.push_back("also blocked: " + describe_ranks(sorted(others)));
  if (waits_for_itself) {
    finding.help =
        "a thread blocks on a call whose other side it has yet to make; put the calls of "
        "all its ranks in one Batch";
  }
  return finding;
}

}  // namespace

Finding::Call last_seen(const Process& process, const char* state) {
  Finding::Call line =
      row(0, state, process.last_site,
          process.last_call == nullptr ? "before its first call"
                                       : fmt::format("after this {}", process.last_call));
  line.ranks.resize(static_cast<std::size_t>(process.rank_count));
  std::iota(line.ranks.begin(), line.ranks.end(), process.first_rank);
  return line;
}

std::optional<Finding> explain_unreceived(const Meeting& meeting) {
  const Op& op = meeting.first();
  const bool is_lost = meeting.is_transfer && op.eager && !op.call.bookkeeping;
  return is_lost ? explain_absence(meeting) : std::nullopt;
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
      rows.push_back(call_row(**open, thread.gives_up_at ? "polls" : "waits"));
    }
    if (rows.size() == before)
      rows.push_back(last_seen(process, process.ended ? "ended" : "running"));
  }
  fold(rows);
  return rows;
}

}  // namespace rw::sim

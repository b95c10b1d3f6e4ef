#include "analysis/stalls.hpp"

#include <algorithm>
#include <set>

#include "analysis/findings.hpp"
#include "analysis/matching.hpp"

namespace rw {
namespace {

std::string describe_set(const std::set<int>& ranks) {
  return describe_ranks(std::vector(ranks.begin(), ranks.end()));
}

// Adds the stall's calls, each with what it waits for. True if one waits for its own process.
bool add_cycle_rows(const Stall& stall, std::vector<Finding::Call>& rows) {
  std::set<int> late;
  std::set<std::uint64_t> absent;
  for (const Stall::Party& party : stall.parties) {
    if (party.call == nullptr || party.behind != nullptr) late.insert(party.rank);
    if (party.call == nullptr) absent.insert(party.process);
  }
  const std::string waits = "waits for " + describe_set(late);
  bool waits_for_itself = false;
  for (const Stall::Party& party : stall.parties) {
    if (party.call == nullptr) continue;
    waits_for_itself = waits_for_itself || absent.contains(party.process);
    rows.push_back(call_row(stall.group, party.rank, *party.call,
                            party.behind == nullptr
                                ? waits
                                : fmt::format("queued behind {} at {}", party.behind->name(),
                                              describe(party.behind->site))));
  }
  return waits_for_itself;
}

// All may have made the collective that hangs, and later ones too.
std::vector<Finding::Call> agreed_before(const Stall& stall) {
  AgreedHistory history = *stall.history;
  const Call& stalled = stall.first_call();
  for (AgreedHistory::Entry& entry : history.entries) {
    const bool is_numbered = !is_transfer(stalled.kind) && !stalled.bookkeeping;
    if (is_numbered && entry.number >= stalled.number) entry = {};
  }
  return history.calls(*stall.group);
}

}  // namespace

const Call& Stall::first_call() const {
  return *std::ranges::find_if(parties, [](const Party& party) { return party.call; })->call;
}

std::vector<Finding::Call> Stall::issued_rows() const {
  std::vector<Finding::Call> rows;
  for (const Party& party : parties) {
    if (party.call != nullptr) rows.push_back(call_row(group, party.rank, *party.call));
  }
  return rows;
}

std::string Stall::subject() const {
  const Call& call = first_call();
  return is_transfer(call.kind) ? fmt::format("a {} in group \"{}\"", call.name(), group->name)
                                : describe_collective(*group, call);
}

Finding::Call call_row(const GroupIdentity* group, int rank, const Call& call,
                       const std::string& state) {
  Finding::Call line = row(rank, call);
  const auto add = [&](const char* joint, const std::string& text) {
    if (!text.empty()) line.detail += (line.detail.empty() ? "" : joint) + text;
  };
  if (group != nullptr && is_transfer(call.kind)) {
    add(", ", fmt::format("{} rank {}", call.kind == RW_OP_SEND ? "to" : "from",
                          group->world_rank(call.peer)));
  }
  if (group != nullptr && group->name != "world") {
    add(", ", fmt::format("group \"{}\"", group->name));
  }
  add(": ", state);
  return line;
}

Finding::Call last_seen(int rank, const char* state, const char* last_call, rw_site last_site) {
  return row(
      rank, state, last_site,
      last_call == nullptr ? "before its first call" : fmt::format("after this {}", last_call));
}

std::optional<Finding> explain_absence(const Stall& stall) {
  std::vector<Finding::Call> rows = stall.issued_rows();
  std::set<int> gone;
  for (const Stall::Party& party : stall.parties) {
    if (!party.gone) continue;
    gone.insert(party.rank);
    rows.push_back(*party.gone);
    rows.back().ranks = {party.rank};
  }
  if (gone.empty()) return std::nullopt;

  const Call& call = stall.first_call();
  const bool transfers = is_transfer(call.kind);
  Finding finding = make_finding(
      transfers ? FindingKind::unmatched_p2p : FindingKind::missing_rank,
      transfers ? fmt::format("a {} has no matching {} in group \"{}\"", call.name(),
                              call.kind == RW_OP_SEND ? "recv" : "send", stall.group->name)
                : fmt::format("{} never {} {}", describe_set(gone),
                              gone.size() == 1 ? "reaches" : "reach", stall.subject()),
      std::move(rows));
  finding.agreed = stall.history->calls(*stall.group);
  if (!transfers) stall.crossing->show(finding);
  return finding;
}

Finding explain_cycle(std::span<const Stall> stalls, std::vector<Finding::Call> other_rows) {
  std::vector<Finding::Call> rows;
  bool waits_for_itself = false;
  for (const Stall& stall : stalls) waits_for_itself |= add_cycle_rows(stall, rows);
  std::ranges::move(other_rows, std::back_inserter(rows));
  std::ranges::stable_sort(rows, {}, &Finding::Call::ranks);
  Finding finding = make_finding(FindingKind::deadlock, {}, std::move(rows));
  finding.message =
      describe_ranks(finding.ranks) +
      (finding.ranks.size() == 1 ? " waits for its own process" : " wait for each other");
  if (!stalls.empty()) finding.agreed = agreed_before(stalls.front());
  if (waits_for_itself) {
    finding.help =
        "a thread blocks on a call whose other side it has yet to make; put the calls of "
        "all its ranks in one Batch";
  }
  return finding;
}

void note_also_blocked(Finding& finding, std::vector<int> blocked) {
  std::erase_if(blocked, [&](int rank) { return std::ranges::binary_search(finding.ranks, rank); });
  if (blocked.empty()) return;
  finding.notes.push_back("also blocked: " + describe_set({blocked.begin(), blocked.end()}));
}

}  // namespace rw

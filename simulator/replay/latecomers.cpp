#include "replay/latecomers.hpp"

#include <algorithm>
#include <set>
#include <unordered_set>

#include "analysis/findings.hpp"
#include "analysis/stalls.hpp"

namespace rw::replay {
namespace {

using sim::Meeting;

constexpr std::size_t most_findings = 8;

class Search {
 public:
  Search(const Player& player, const Recording& recording, const std::vector<bool>& is_waiting)
      : player_(player), recording_(recording), is_waiting_(is_waiting) {
    for (const Runner& runner : player.runners()) {
      for (const Fed& fed : runner.unsettled) outcomes_[fed.op.get()] = fed.step->outcome;
    }
  }

  std::vector<Finding> run() {
    std::vector<Finding> findings;
    std::set<std::vector<int>> named;
    std::unordered_set<const sim::Group*> explained;  // later collectives wait for that one
    for (const Meeting* meeting : open_meetings()) {
      if (!meeting->is_transfer && explained.contains(meeting->group)) continue;
      const std::vector<int> late = late_for(*meeting);
      if (late.empty()) continue;
      if (!meeting->is_transfer) explained.insert(meeting->group);
      if (!named.insert(late).second) continue;
      findings.push_back(explain(*meeting, late));
      if (findings.size() == most_findings) break;
    }
    return findings;
  }

 private:
  // The collectives that lack other members than the one before, and then the transfers.
  [[nodiscard]] std::vector<const Meeting*> open_meetings() const {
    std::vector<const Meeting*> collectives;
    std::vector<const Meeting*> transfers;
    std::unordered_set<const sim::Group*> seen;
    const auto add = [&](const sim::Op& op) {
      if (op.meeting == nullptr || op.meeting->all_issued()) return;
      if (op.meeting->is_transfer) {
        transfers.push_back(op.meeting);
      } else if (seen.insert(op.meeting->group).second) {
        const std::deque<Meeting*>& forming = op.meeting->group->forming;
        std::ranges::unique_copy(forming, std::back_inserter(collectives), {}, &Meeting::issued);
      }
    };
    for (const Runner& runner : player_.runners()) {
      for (const Fed& fed : runner.unsettled) add(*fed.op);
    }
    for (const sim::OpPtr& op : player_.unanswered()) add(*op);
    collectives.insert(collectives.end(), transfers.begin(), transfers.end());
    return collectives;
  }

  [[nodiscard]] Outcome outcome_of(const sim::OpPtr& op) const {
    const auto found = outcomes_.find(op.get());
    return found == outcomes_.end() ? Outcome::done : found->second;
  }

  [[nodiscard]] bool all_are(const Meeting& meeting, Outcome outcome) const {
    return std::ranges::all_of(
        meeting.ops, [&](const sim::OpPtr& op) { return !op || outcome_of(op) == outcome; });
  }

  // Ranks with no record are suspects only when nobody else is.
  [[nodiscard]] std::vector<int> late_for(const Meeting& meeting) const {
    std::vector<int> late;
    std::vector<int> unknown;
    bool lacks_known = false;
    for (std::size_t place = 0; place < meeting.ops.size(); ++place) {
      if (meeting.ops[place]) continue;
      const sim::Process& process = *meeting.group->member(meeting.rank_at(place)).process;
      const int rank = meeting.group->identity.world_rank(meeting.rank_at(place));
      if (&process == &player_.unknown()) {
        unknown.push_back(rank);
        continue;
      }
      lacks_known = true;
      if (!is_waiting_[static_cast<std::size_t>(process.index)] && !had_given_up(rank, meeting)) {
        late.push_back(rank);
      }
    }
    if (!lacks_known && all_are(meeting, Outcome::unfinished)) late = unknown;
    std::ranges::sort(late);
    return late;
  }

  // The group had failed for it at an earlier call, so it is not late for this one.
  [[nodiscard]] bool had_given_up(int rank, const Meeting& meeting) const {
    const Trace* trace = trace_of(rank);
    return trace != nullptr && std::ranges::any_of(trace->seats, [&](const Seat& seat) {
             return Player::member_of(seat).group == meeting.group->identity.id &&
                    (seat.has_timed_out || (seat.has_failed_collective && !meeting.is_transfer));
           });
  }

  [[nodiscard]] const Trace* trace_of(int rank) const {
    const auto found = std::ranges::lower_bound(recording_.traces, rank, {}, &Trace::rank);
    return found != recording_.traces.end() && found->rank == rank ? &*found : nullptr;
  }

  [[nodiscard]] Finding explain(const Meeting& meeting, const std::vector<int>& late) const {
    const sim::Group& group = *meeting.group;
    Stall stall{&group.identity, &group.history, &group.crossing};
    bool is_known = false;
    for (std::size_t place = 0; place < meeting.ops.size(); ++place) {
      Stall::Party& party = stall.parties.emplace_back();
      party.rank = group.identity.world_rank(meeting.rank_at(place));
      if (meeting.ops[place]) {
        party.call = &meeting.ops[place]->call;
      } else if (std::ranges::binary_search(late, party.rank)) {
        const Trace* trace = trace_of(party.rank);
        party.gone = trace != nullptr ? last_seen(*trace) : row(party.rank, "no record", {});
        is_known = group.member(meeting.rank_at(place)).process != &player_.unknown();
      }
    }
    Finding finding = explain_absence(stall).value_or(Finding{});
    if (is_known && !meeting.is_transfer && all_are(meeting, Outcome::over)) {
      finding.notes.emplace_back(
          "the call is over on the ranks that made it, and was their last, so it must have failed; "
          "that holds unless the dumps were taken at different times while the job ran");
      return finding;
    }
    const bool is_one = late.size() == 1;
    finding.severity = Severity::warning;
    finding.message =
        is_known ? fmt::format("{} had not {} {} when {} taken", describe_ranks(late),
                               meeting.is_transfer ? "answered" : "reached", stall.subject(),
                               is_one ? "its record was" : "their records were")
                 : fmt::format("{} may be waiting for {}, whose calls there are not on record",
                               stall.subject(), describe_ranks(late));
    finding.help = fmt::format(
        "see what {} did next, in {} log: a rank may be slow, be stuck in its own code, have "
        "skipped "
        "the call or have died",
        describe_ranks(late), is_one ? "its" : "each one's");
    return finding;
  }

  const Player& player_;
  const Recording& recording_;
  const std::vector<bool>& is_waiting_;
  std::unordered_map<const sim::Op*, Outcome> outcomes_;  // of those that may not be done
};

}  // namespace

std::vector<Finding> find_latecomers(const Player& player, const Recording& recording,
                                     const std::vector<bool>& is_waiting) {
  return Search(player, recording, is_waiting).run();
}

Finding::Call last_seen(const Trace& trace) {
  const auto last = std::find_if(trace.steps.rbegin(), trace.steps.rend(),
                                 [](const Step& step) { return step.call != nullptr; });
  if (last != trace.steps.rend()) {
    return rw::last_seen(trace.rank, trace.state, last->call->name(), last->call->site);
  }
  return trace.has_every_seat ? rw::last_seen(trace.rank, trace.state, nullptr, {})
                              : row(trace.rank, trace.state, {}, "with no call on record");
}

}  // namespace rw::replay

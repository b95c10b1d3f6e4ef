#include "replay/align.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <map>

#include "analysis/matching.hpp"
#include "engine/model.hpp"

namespace rw::replay {
namespace {

constexpr std::size_t most_lacking = 64;

// One member of a group, with its steps there in the order of issue.
struct Party {
  const Seat* seat = nullptr;
  std::vector<Step*> collectives{};
};

// The sends from one rank to another, or their recvs.
struct Side {
  std::vector<Step*> steps;
  std::uint64_t issued = 0;
  std::uint32_t tags = 0;  // the digest of all that were issued
};

using Route = std::array<int, 2>;  // the sender and the receiver

struct GroupView {
  std::map<int, Party> parties;  // those with a seat
  std::map<Route, std::array<Side, 2>> routes;
};

// One collective, over the members that have it on record.
struct Slot {
  std::vector<std::pair<int, Step*>> steps;
  bool is_settled = true;
  bool is_abridged = false;
  bool is_uniform = true;
};

void keep_from_engine(std::span<Step* const> steps) {
  for (Step* step : steps) step->is_fed = false;
}

// The steps of a side that may be left out, of which the oldest are lost already.
class Prefix {
 public:
  /// Tags let calls overtake each other, so then an unfinished one is no part of any prefix.
  Prefix(const Side& side, bool has_tags) : has_tags_(has_tags), digest_(has_tags ? side.tags : 0) {
    std::uint64_t set_aside = 0;
    std::uint64_t next = side.issued;  // the steps from here on are all on record
    bool has_gap = false;
    for (auto newest = side.steps.rbegin(); newest != side.steps.rend(); ++newest) {
      Step* step = *newest;
      const bool is_aside = has_tags && step->outcome != Outcome::done && !step->is_abridged;
      has_gap = has_gap || step->sequence + 1 != next || step->is_abridged;
      next = step->sequence;
      if (has_gap && !is_aside) {
        step->is_fed = false;
        continue;
      }
      digest_ -= digest_of(*step);
      if (is_aside) {
        ++set_aside;
      } else {
        rest_.push_back(step);
      }
    }
    length_ = side.issued - std::min<std::uint64_t>(side.issued, set_aside + rest_.size());
  }

  [[nodiscard]] std::uint64_t length() const { return length_; }
  [[nodiscard]] std::uint32_t digest() const { return digest_; }

  /// Leaves out one more. False if there is none.
  bool grow() {
    if (rest_.empty()) return false;
    rest_.back()->is_fed = false;
    digest_ += digest_of(*rest_.back());
    rest_.pop_back();
    ++length_;
    return true;
  }

 private:
  [[nodiscard]] std::uint32_t digest_of(const Step& step) const {
    return has_tags_ ? record::tag_digest(step.call->tag) : 0;
  }

  bool has_tags_;
  std::uint32_t digest_;
  std::uint64_t length_ = 0;
  std::vector<Step*> rest_;  // newest first
};

// Leaves out the fewest sends and recvs that are known to have met each other: as many of one as of
// the other, with the same tags. False if there is no such start.
bool align_route(const Side& sends, const Side& recvs, Model model) {
  const auto uses_tags = [](const Side& side) {
    return side.tags != 0 ||
           std::ranges::any_of(side.steps, [](const Step* step) { return step->call->tag != 0; });
  };
  const bool has_tags = !sim::rules_of(model).on_gpu && (uses_tags(sends) || uses_tags(recvs));
  Prefix sent(sends, has_tags);
  Prefix received(recvs, has_tags);
  while (sent.length() != received.length() ||
         (sent.length() > 0 && sent.digest() != received.digest())) {
    if (!(sent.length() < received.length() ? sent : received).grow()) return false;
  }
  return true;
}

class Aligner {
 public:
  explicit Aligner(Recording& recording)
      : recording_(recording),
        views_(recording.groups.size()),
        knows_every_seat_(static_cast<std::size_t>(recording.size)) {
    alignment_.agreed.resize(recording.groups.size());
    for (Trace& trace : recording.traces) sort_by_group(trace);
  }

  Alignment run() {
    for (std::size_t group = 0; group < views_.size(); ++group) {
      align_collectives(group);
      align_transfers(group);
      views_[group] = {};
    }
    if (abridged_ > 0) {
      recording_.notes.push_back(
          fmt::format("only the kind was compared of {} whose arguments did not fit the record",
                      counted(abridged_, "collective")));
    }
    return std::move(alignment_);
  }

 private:
  void sort_by_group(Trace& trace) {
    knows_every_seat_[static_cast<std::size_t>(trace.rank)] = trace.has_every_seat;
    std::vector<Party*> parties;
    for (const Seat& seat : trace.seats) {
      GroupView& view = views_[seat.group];
      parties.push_back(&(view.parties[seat.rank] = {&seat}));
      for (const record::Traffic& traffic : seat.traffic) {
        view.routes[{seat.rank, traffic.peer}][0] = {{}, traffic.sends, traffic.send_tags};
        view.routes[{traffic.peer, seat.rank}][1] = {{}, traffic.recvs, traffic.recv_tags};
      }
    }
    for (Step& step : trace.steps) {
      if (step.call == nullptr || !step.is_fed) continue;
      const Seat& seat = trace.seats[step.seat];
      if (!is_transfer(step.call->kind)) {
        add(step, parties[step.seat]->collectives, seat.collectives);
        continue;
      }
      auto& routes = views_[seat.group].routes;
      Side& side = step.call->kind == RW_OP_SEND ? routes[{seat.rank, step.call->peer}][0]
                                                 : routes[{step.call->peer, seat.rank}][1];
      add(step, side.steps, side.issued);
    }
  }

  // Only a record at odds with itself has a call out of sequence.
  void add(Step& step, std::vector<Step*>& steps, std::uint64_t issued) {
    if (step.sequence < issued && (steps.empty() || steps.back()->sequence < step.sequence)) {
      steps.push_back(&step);
      return;
    }
    step.is_fed = false;
    if (!std::exchange(is_out_of_sequence_, true)) {
      recording_.doubts.emplace_back("some calls are out of sequence, and were left out");
    }
  }

  [[nodiscard]] bool is_known(std::size_t group, int rank) const {
    const int world_rank = recording_.groups[group].identity.world_rank(rank);
    return knows_every_seat_[static_cast<std::size_t>(world_rank)] ||
           views_[group].parties.contains(rank);
  }

  [[nodiscard]] std::map<std::uint64_t, Slot> slots_of(std::size_t group) const {
    std::map<std::uint64_t, Slot> slots;
    for (const auto& [rank, party] : views_[group].parties) {
      auto place = slots.begin();
      for (Step* step : party.collectives) {
        place = slots.try_emplace(place, step->sequence);
        Slot& slot = (place++)->second;
        slot.is_settled = slot.is_settled && step->outcome == Outcome::done;
        slot.is_abridged = slot.is_abridged || step->is_abridged;
        slot.is_uniform =
            slot.is_uniform &&
            (slot.steps.empty() || slot.steps[0].second->call->is_repeated_by(*step->call));
        slot.steps.emplace_back(rank, step);
      }
    }
    return slots;
  }

  void align_collectives(std::size_t group) {
    const int size = recording_.groups[group].identity.size;
    std::vector<std::uint64_t> counts;
    for (const auto& [rank, party] : views_[group].parties) {
      counts.push_back(party.seat->collectives);
    }
    std::ranges::sort(counts);
    std::size_t known = 0;
    for (int rank = 0; rank < size; ++rank) known += is_known(group, rank) ? 1 : 0;

    AgreedHistory history;
    std::size_t lacking = 0;  // collectives that some member is not known to have reached
    bool has_fed = false;
    bool has_mismatch = false;
    for (auto& [sequence, slot] : slots_of(group)) {
      if (slot.is_abridged) reduce_to_kinds(slot);
      const auto issued =
          static_cast<std::size_t>(counts.end() - std::ranges::upper_bound(counts, sequence));
      // With a member unknown no meeting would end, so the engine gets only those that matter.
      const bool is_of_no_interest =
          known < static_cast<std::size_t>(size) && slot.is_settled && issued == known;
      // A host runs far ahead of a stuck GPU. It may be waiting for its oldest or its newest call.
      const bool is_queued = issued < static_cast<std::size_t>(size) && !is_of_no_interest &&
                             ++lacking > most_lacking &&
                             !std::ranges::binary_search(counts, sequence + 1);
      if (slot.steps.size() == issued && !is_of_no_interest && !is_queued) {
        if (!std::exchange(has_fed, true)) alignment_.agreed[group] = history;
        continue;
      }
      for (const auto& [rank, step] : slot.steps) step->is_fed = false;
      has_mismatch = has_mismatch || !agrees(group, slot, history);
    }
    if (!has_fed) alignment_.agreed[group] = history;
  }

  void reduce_to_kinds(Slot& slot) {
    if (abridged_++ == 0) outlines_ = &recording_.pools.emplace_back();
    for (const auto& [rank, step] : slot.steps) {
      Call outline;
      outline.kind = RW_OP_BARRIER;
      outline.user_name = op_name(step->call->kind);
      outline.bookkeeping = step->call->bookkeeping;
      outline.site = step->call->site;
      step->call = outlines_->keep(outline);
    }
    slot.is_uniform = false;
  }

  bool agrees(std::size_t group, const Slot& slot, AgreedHistory& history) {
    const RecordedGroup& recorded = recording_.groups[group];
    const Step& first = *slot.steps.front().second;
    if (!slot.is_uniform || is_uneven(first.call->kind)) {
      std::vector<const Call*> calls(static_cast<std::size_t>(recorded.identity.size));
      for (const auto& [rank, step] : slot.steps)
        calls[static_cast<std::size_t>(rank)] = step->call;
      Call numbered = *first.call;
      numbered.number = first.number;
      calls[static_cast<std::size_t>(slot.steps.front().first)] = &numbered;
      if (auto finding = compare_collective(recorded.identity, calls, history)) {
        finding->notes.push_back(sim::consequence_of(recorded.model, finding->kind, calls).note);
        for (const auto& [rank, step] : slot.steps) {
          alignment_.mismatch_at[step] = alignment_.mismatches.size();
        }
        alignment_.mismatches.push_back(std::move(*finding));
        return false;
      }
    }
    if (!first.call->bookkeeping) {
      history.record({first.call->name(), first.number, first.call->site});
    }
    return true;
  }

  void align_transfers(std::size_t group) {
    const RecordedGroup& recorded = recording_.groups[group];
    for (auto& [route, sides] : views_[group].routes) {
      if (!is_known(group, route[0]) || !is_known(group, route[1])) {
        for (const Side& side : sides) {
          for (Step* step : side.steps) step->is_fed = step->outcome != Outcome::done;
        }
      } else if (!align_route(sides[0], sides[1], recorded.model)) {
        for (const Side& side : sides) keep_from_engine(side.steps);
        if (std::exchange(has_unaligned_route_, true)) continue;
        recording_.doubts.push_back(fmt::format(
            "rank {} made {} to rank {} in group \"{}\", which made {}; the records do not reach "
            "back far enough to pair them",
            recorded.identity.world_rank(route[0]), counted(sides[0].issued, "send"),
            recorded.identity.world_rank(route[1]), recorded.identity.name,
            counted(sides[1].issued, "recv")));
      }
    }
  }

  Recording& recording_;
  std::vector<GroupView> views_;
  std::vector<bool> knows_every_seat_;  // by rank
  Alignment alignment_;
  CallPool* outlines_ = nullptr;
  std::uint64_t abridged_ = 0;
  bool is_out_of_sequence_ = false;
  bool has_unaligned_route_ = false;
};

}  // namespace

Alignment align(Recording& recording) { return Aligner(recording).run(); }

}  // namespace rw::replay

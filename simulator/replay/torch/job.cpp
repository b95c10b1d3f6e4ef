// From the dumps of a job to a recording. A dump shows no waits and no streams, so this takes
// collectives and blocking transfers to be waited for in order, and assumes nothing of the rest.
#include "replay/torch/job.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "replay/torch/document.hpp"

namespace rw::replay::torch {
namespace {

constexpr std::uint64_t compute_stream = 1;  // a group's batches have the streams after it

Model model_of(const ProcessGroup& group) {
  return group.backend == "gloo" ? Model::gloo : Model::nccl;
}

std::string shown_name(const ProcessGroup& group) {
  if (group.is_default()) return "world";
  const bool is_described = !group.description.empty() && group.description != "undefined";
  return is_described ? fmt::format("{} ({})", group.name, group.description) : group.name;
}

Outcome outcome_of(const Entry& entry, const Dump& dump) {
  if (entry.completed) return Outcome::done;
  if (!entry.retired || model_of(dump.groups[entry.group]) != Model::gloo) {
    return Outcome::unfinished;
  }
  return &entry == &dump.entries.back() ? Outcome::over : Outcome::done;
}

bool has_surely_succeeded(const Trace& trace) {
  return std::ranges::all_of(trace.steps,
                             [](const Step& step) { return step.outcome == Outcome::done; });
}

class JobBuilder {
 public:
  JobBuilder(std::map<int, Dump>& dumps, int likely_size) : dumps_(dumps) {
    find_size(likely_size);
    for (const auto& [rank, dump] : dumps) {
      are_whole_ = are_whole_ && dump.is_whole;
      for (const ProcessGroup& group : dump.groups) enrol(rank, group);
    }
    for (Shared& shared : shared_) complete(shared);
  }

  Recording build() {
    recording_.is_from_pytorch = true;
    pool_ = &recording_.pools.emplace_back();
    for (const auto& [rank, dump] : dumps_) add_trace(rank, dump);
    seat_silent_peers();
    settle_stragglers();
    doubt_late_arrivals();
    add_words();
    for (auto& [rank, dump] : dumps_) recording_.pools.push_back(std::move(dump.calls));
    return std::move(recording_);
  }

 private:
  // A process group over all the dumps. Its index is that of its recorded group.
  struct Shared {
    std::size_t index = 0;
    bool is_default = false;
    bool is_listed = false;  // or else its members are those that are seen to use it
    bool is_misnumbered = false;
    int predecessors = 0;   // the most that a dump shows
    bool is_mixed = false;  // some ranks may still be in an earlier group of that name
    std::map<int, int> rank_in_group{};

    [[nodiscard]] bool can_be_compared() const { return !is_misnumbered && !is_mixed; }
  };

  // The trace that is being built.
  struct Building {
    Trace& trace;
    std::map<std::size_t, std::uint32_t> seat_in{};  // each recorded group
  };

  void find_size(int likely_size) {
    int size = 0;
    for (const auto& [rank, dump] : dumps_) {
      is_size_given_ = is_size_given_ || dump.job_size > 0;
      size = std::max({size, dump.job_size, dump.least_job_size, rank + 1});
    }
    recording_.size = is_size_given_ ? size : std::max(size, likely_size);
  }

  void enrol(int rank, const ProcessGroup& group) {
    const auto [known, is_new] =
        indices_.try_emplace({group.backend, group.name, group.ranks}, shared_.size());
    if (is_new) {
      shared_.push_back({known->second, group.is_default(), !group.ranks.empty()});
      recording_.groups.push_back({{0, shown_name(group), 0, group.ranks}, model_of(group)});
    }
    Shared& shared = shared_[known->second];
    shared.is_misnumbered = shared.is_misnumbered || group.is_misnumbered;
    if (!is_new && shared.predecessors != group.predecessors) shared.is_mixed = true;
    shared.predecessors = std::max(shared.predecessors, group.predecessors);
    if (!shared.is_listed) recording_.groups[shared.index].identity.world_ranks.push_back(rank);
    index_of_[&group] = shared.index;
  }

  void complete(Shared& shared) {
    GroupIdentity& identity = recording_.groups[shared.index].identity;
    if (shared.is_default && !shared.is_listed) {
      identity.world_ranks.clear();
      shared.is_listed = true;
    }
    const auto listed = static_cast<int>(identity.world_ranks.size());
    identity.size = listed > 0 ? listed : recording_.size;
    members_ += static_cast<std::size_t>(identity.size);
    if (members_ > most_members) {
      reject("the dumps' groups have more than {} members in all, which is the limit",
             most_members);
    }
    for (int rank = 0; rank < listed; ++rank)
      shared.rank_in_group[identity.world_rank(rank)] = rank;
  }

  std::uint32_t seat_in(std::size_t group, int rank_in_group, Building& building) {
    std::vector<Seat>& seats = building.trace.seats;
    const auto [known, is_new] = building.seat_in.try_emplace(group, seats.size());
    if (is_new) seats.push_back({group, rank_in_group});
    return known->second;
  }

  void add_trace(int rank, const Dump& dump) {
    Building building{recording_.traces.emplace_back()};
    Trace& trace = building.trace;
    trace.rank = rank;
    trace.process = static_cast<std::uint64_t>(rank);
    trace.has_every_seat = dump.is_whole;
    trace.state = "last seen";
    std::vector<const Shared*> shared;
    for (const ProcessGroup& group : dump.groups) {
      const Shared& one = *shared.emplace_back(&shared_[index_of_.at(&group)]);
      const int own = one.rank_in_group.empty() ? rank : one.rank_in_group.at(rank);
      const std::uint32_t seat = seat_in(one.index, own, building);
      trace.seats[seat].collectives = one.can_be_compared() ? group.collectives : 0;
    }

    Block block;
    bool is_first_unfinished = true;
    bool knows_block = true;
    trace.steps.reserve(dump.entries.size());
    for (const Entry& entry : dump.entries) {
      const Shared& group = *shared[entry.group];
      Step step{entry.call, entry.number - 1, entry.number,           entry.batch,
                0,          entry.group,      outcome_of(entry, dump)};
      const bool is_done = step.outcome == Outcome::done;
      const bool is_head = !is_done && std::exchange(is_first_unfinished, false);
      const bool waits = !is_transfer(entry.call->kind) || (entry.blocks && !entry.is_coalesced);
      step.is_fed = is_transfer(entry.call->kind)
                        ? add_transfer(step, group, is_head && waits, building)
                        : group.can_be_compared();
      if (is_head && !step.is_fed) knows_block = false;
      if (!is_done && waits) block.batches.push_back(step.batch);
      if (!is_done && recording_.groups[group.index].model == Model::nccl) {
        step.stream =
            waits ? compute_stream : (entry.is_coalesced ? compute_stream + 1 + group.index : 0);
      }
      trace.steps.push_back(step);
    }
    if (knows_block && !block.batches.empty()) trace.blocks.push_back(std::move(block));
    if (knows_block) {
      accounted_for_[rank] = recording_.traces.size() - 1;
    } else {
      trace.has_every_seat = false;
    }
    doubt_unlisted(dump, shared, trace);
  }

  // Sends and recvs have no numbers that both ends share, so only counting from the start pairs
  // them. But one that holds up its rank, with nothing before it, cannot have met any that is over.
  // Each pair of ranks becomes a group, as it may have a communicator of its own.
  bool add_transfer(Step& step, const Shared& shared, bool holds_up_rank, Building& building) {
    const GroupIdentity& parent = recording_.groups[shared.index].identity;
    const int peer = step.call->peer;
    if (!shared.is_listed || peer < 0 || peer >= parent.size) {
      Call call = *step.call;
      call.kind = RW_OP_BARRIER;  // for a row that names no peer
      call.user_name = op_name(step.call->kind);
      step.call = pool_->keep(call);
      has_unpaired_ = true;
      return false;
    }
    if (shared.is_mixed) return false;
    if (!are_whole_ && !holds_up_rank) {
      has_unpaired_ = true;
      return false;
    }
    const int rank = building.trace.rank;
    const int other = parent.world_rank(peer);
    const std::size_t pair = pair_group(shared.index, std::min(rank, other), std::max(rank, other));
    Call call = *step.call;
    call.peer = other > rank ? 1 : 0;
    step.call = pool_->keep(call);
    step.seat = seat_in(pair, rank > other ? 1 : 0, building);
    std::vector<record::Traffic>& traffic = building.trace.seats[step.seat].traffic;
    if (traffic.empty()) traffic.push_back({call.peer});
    step.sequence = (call.kind == RW_OP_SEND ? traffic[0].sends : traffic[0].recvs)++;
    return true;
  }

  std::size_t pair_group(std::size_t parent, int lower, int higher) {
    std::vector<RecordedGroup>& groups = recording_.groups;
    const auto [known, is_new] = pairs_.try_emplace({parent, lower, higher}, groups.size());
    if (!is_new) return known->second;
    RecordedGroup pair{{0, groups[parent].identity.name, 1, {lower}}, groups[parent].model};
    if (higher != lower) pair.identity = {0, pair.identity.name, 2, {lower, higher}};
    groups.push_back(std::move(pair));
    return known->second;
  }

  // Whatever such a rank has left out is over, or is queued behind the call that holds it up.
  void seat_silent_peers() {
    for (const auto& [key, pair] : pairs_) {
      const GroupIdentity& identity = recording_.groups[pair].identity;
      for (int rank = 0; rank < identity.size; ++rank) {
        const auto found = accounted_for_.find(identity.world_rank(rank));
        if (found == accounted_for_.end()) continue;
        Trace& trace = recording_.traces[found->second];
        if (!trace.has_every_seat && std::ranges::count(trace.seats, pair, &Seat::group) == 0) {
          trace.seats.push_back({pair, rank});
        }
      }
    }
  }

  // If a group's only call failed, a member that skipped it has left no trace.
  void doubt_unlisted(const Dump& dump, const std::vector<const Shared*>& shared,
                      const Trace& trace) {
    if (dump.entries.empty()) return;
    const std::uint32_t group = dump.entries.back().group;
    const GroupIdentity& identity = recording_.groups[shared[group]->index].identity;
    if (shared[group]->is_listed || identity.size == recording_.size ||
        std::ranges::count(dump.entries, group, &Entry::group) > 1 ||
        !doubted_.insert(shared[group]->index).second) {
      return;
    }
    recording_.doubts.push_back(fmt::format(
        "the last call of rank {} is its only one in group \"{}\", whose members the dumps do not "
        "list; it may have failed for want of one",
        trace.rank, identity.name));
  }

  // Gloo retires a call just after it lets the caller go on, who may be quicker to dump it.
  void settle_stragglers() {
    std::set<std::pair<std::size_t, std::uint64_t>> over;
    const auto key = [](const Trace& trace) {
      return std::pair(trace.seats[trace.steps.back().seat].group, trace.steps.back().sequence);
    };
    for (const Trace& trace : recording_.traces) {
      if (!trace.steps.empty() && trace.steps.back().outcome == Outcome::over) {
        over.insert(key(trace));
      }
    }
    for (Trace& trace : recording_.traces) {
      if (trace.steps.empty() || trace.steps.back().outcome != Outcome::unfinished) continue;
      if (over.contains(key(trace))) trace.steps.back().outcome = Outcome::over;
    }
  }

  // Gloo retires a call that has timed out like any other. Ranks make no useful call after one.
  void doubt_late_arrivals() {
    std::map<std::pair<std::size_t, std::uint64_t>, std::pair<int, int>> first_and_last;
    for (const Trace& trace : recording_.traces) {
      if (trace.steps.empty() || trace.steps.back().outcome != Outcome::over) continue;
      const Step& step = trace.steps.back();
      auto& [first, last] =
          first_and_last
              .try_emplace({trace.seats[step.seat].group, step.number}, trace.rank, trace.rank)
              .first->second;
      if (dumps_.at(trace.rank).last_ns < dumps_.at(first).last_ns) first = trace.rank;
      if (dumps_.at(trace.rank).last_ns > dumps_.at(last).last_ns) last = trace.rank;
    }
    for (const auto& [call, ranks] : first_and_last) {
      const Dump& first = dumps_.at(ranks.first);
      const std::chrono::nanoseconds gap(dumps_.at(ranks.second).last_ns - first.last_ns);
      if (first.timeout_ns == 0 || gap.count() <= first.timeout_ns) continue;
      recording_.at_timeout = fmt::format(
          "rank {} made its last call {} after rank {}, by their clocks, which is past the timeout",
          ranks.second, describe_duration(std::chrono::round<std::chrono::milliseconds>(gap)),
          ranks.first);
      recording_.doubts.emplace_back(
          "the last call has probably timed out, which Gloo's dumps do not show");
      return;
    }
  }

  void add_words() {
    std::vector<int> missing;
    for (int rank = 0; rank < recording_.size; ++rank) {
      if (!dumps_.contains(rank)) missing.push_back(rank);
    }
    if (!missing.empty()) {
      recording_.problems.push_back("there is no usable dump of " + describe_ranks(missing));
    }
    if (dumps_.empty()) return;
    if (shared_.empty()) {
      recording_.doubts.emplace_back("the dumps hold no calls; set TORCH_FR_BUFFER_SIZE above 0");
    }
    for (const Shared& shared : shared_) {
      const std::string& name = recording_.groups[shared.index].identity.name;
      if (shared.predecessors > 0) {
        recording_.doubts.push_back(fmt::format(
            "group \"{}\" was destroyed and made again, {}", name,
            shared.is_mixed ? "but not every dump shows that, so its calls were not compared"
                            : "and the calls before that were not compared"));
      }
      if (!shared.is_misnumbered) continue;
      recording_.doubts.push_back(
          fmt::format("batches of sends and recvs moved the numbers of the collectives in group "
                      "\"{}\", so those were not compared",
                      name));
    }
    std::vector<std::string>& notes = recording_.notes;
    notes.emplace_back("dumps do not show roots, reductions, an all_to_all's lengths or waits");
    if (std::ranges::count(recording_.groups, Model::gloo, &RecordedGroup::model) > 0) {
      notes.emplace_back("on Gloo they show no sends or recvs either, nor whether a call failed");
    }
    if (!is_size_given_) {
      const bool matters = !std::ranges::all_of(recording_.traces, has_surely_succeeded);
      (matters ? recording_.problems : notes)
          .push_back(fmt::format(
              "the dumps do not give the job's size, which was taken to be {}{}", recording_.size,
              matters
                  ? "; the last calls may have failed for want of a higher rank that left no dump"
                  : ""));
    }
    if (!are_whole_) {
      notes.push_back(
          fmt::format("the dumps hold only the latest calls{}; TORCH_FR_BUFFER_SIZE "
                      "sets how many",
                      has_unpaired_ ? ", so most sends and recvs cannot be paired" : ""));
    } else if (has_unpaired_) {
      recording_.doubts.emplace_back("the dumps do not give the peers of some sends and recvs");
    }
  }

  std::map<int, Dump>& dumps_;
  Recording recording_;
  CallPool* pool_ = nullptr;
  std::vector<Shared> shared_;
  std::map<std::tuple<std::string, std::string, std::vector<std::int32_t>>, std::size_t> indices_;
  std::unordered_map<const ProcessGroup*, std::size_t> index_of_;
  std::map<std::tuple<std::size_t, int, int>, std::size_t> pairs_;
  std::map<int, std::size_t> accounted_for_;  // the traces of ranks that are idle or known to wait
  std::set<std::size_t> doubted_;
  std::size_t members_ = 0;
  bool is_size_given_ = false;
  bool are_whole_ = true;
  bool has_unpaired_ = false;
};

}  // namespace

bool may_be_of_rank(const Dump& dump, int rank) {
  return (dump.job_size == 0 || rank < dump.job_size) &&
         std::ranges::all_of(dump.groups, [&](const ProcessGroup& group) {
           return group.ranks.empty() || std::ranges::count(group.ranks, rank) == 1;
         });
}

Recording from_dumps(std::map<int, Dump> dumps, int likely_size) {
  return JobBuilder(dumps, likely_size).build();
}

}  // namespace rw::replay::torch

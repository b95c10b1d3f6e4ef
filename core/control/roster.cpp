#include "control/roster.hpp"

#include <algorithm>

#include "support/text.hpp"

namespace rw::control {
namespace {

using namespace std::chrono_literals;

// A process may end, or abort, as soon as its last call has. The same call then gets this long to
// end on the others.
constexpr Clock::duration time_to_finish = 250ms;

// How long after a death other failures are put down to it.
constexpr Clock::duration aftermath = 30s;

constexpr std::size_t most_notices = 1024;

bool contains(const GroupIdentity& group, int world_rank) {
  if (group.world_ranks.empty()) return world_rank >= 0 && world_rank < group.size;
  return std::ranges::find(group.world_ranks, world_rank) != group.world_ranks.end();
}

bool contains_any(const GroupIdentity& group, const std::vector<int>& world_ranks) {
  return std::ranges::any_of(world_ranks, [&](int rank) { return contains(group, rank); });
}

std::string in_order(std::vector<int> ranks) {
  std::ranges::sort(ranks);
  return describe_ranks(ranks);
}

Failure desertion(int world_rank, bool exited) {
  constexpr const char* remedy = "see why it left early, and make the same calls on every rank";
  return {RW_ERROR_PEER_LOST,
          exited ? fmt::format("lost the connection to rank {}: its process exited while others "
                               "still had calls with it; {}",
                               world_rank, remedy)
                 : fmt::format("rank {} closed its communicator while others still had calls with "
                               "it; {}",
                               world_rank, remedy)};
}

}  // namespace

void Roster::enrol(const std::shared_ptr<Member>& member) {
  const auto [entry, is_new] = groups_.try_emplace(member->group().id);
  Group& group = entry->second;
  group.locals.emplace_back().member = member;
  if (!is_new) return;
  group.identity = member->group();
  group.since = overlay_.now();
  for (std::size_t i = 0; i < deaths_counted_; ++i)
    apply_death(group, overlay_.fates().deaths()[i]);
  for (const auto& notice : notices_) {
    std::visit(
        [&](const auto& held) { held.group == member->group().id ? apply(group, held) : void(); },
        notice);
  }
}

void Roster::opened(const Member& member) {
  if (Local* local = find(member)) local->is_opening = false;
}

void Roster::withdraw(const Member& member, bool exited, bool has_shrunk) {
  if (!has(member)) return;
  const std::uint64_t id = member.group().id;
  Group& group = groups_.at(id);
  // A process that has told of its own death stays dead, whatever its exit handlers close.
  if (!overlay_.fates().of(overlay_.terms().process).is_final()) {
    overlay_.send_to_all(Closed{id, member.rank(), member.collectives_issued(), exited, has_shrunk,
                                recent_losses(group)});
  }
  std::erase_if(group.locals, [&](const Local& local) { return local.member.get() == &member; });
  if (group.locals.empty()) groups_.erase(id);
}

bool Roster::has(const Member& member) const {
  const auto group = groups_.find(member.group().id);
  return group != groups_.end() && std::ranges::any_of(group->second.locals, [&](const Local& one) {
           return one.member.get() == &member;
         });
}

const GroupIdentity* Roster::group(std::uint64_t id) const {
  const auto found = groups_.find(id);
  return found == groups_.end() ? nullptr : &found->second.identity;
}

std::vector<std::shared_ptr<Member>> Roster::members() const {
  std::vector<std::shared_ptr<Member>> all;
  for (const auto& [id, group] : groups_) {
    for (const Local& local : group.locals) all.push_back(local.member);
  }
  return all;
}

void Roster::hear(std::variant<Closed, Failed> notice) {
  std::visit(
      [&](const auto& held) {
        if (const auto group = groups_.find(held.group); group != groups_.end()) {
          this->apply(group->second, held);
        }
      },
      notice);
  if (notices_.size() == most_notices) notices_.pop_front();
  notices_.push_back(std::move(notice));
}

void Roster::apply(Group& group, const Closed& closed) {
  if (closed.rank < 0 || closed.rank >= group.identity.size) return;
  for (const int rank : closed.losses) note_loss(rank);
  group.closed[closed.rank] = closed;
  if (!group.first_closed) group.first_closed = closed.rank;
  if (!group.earliest_closed ||
      closed.collectives < group.closed[*group.earliest_closed].collectives) {
    group.earliest_closed = closed.rank;
  }
}

void Roster::apply(Group& group, const Failed& failed) {
  const bool is_finding = !failed.finding_kind.empty();
  const bool improves =
      is_finding && group.verdict && group.verdict->kind == Verdict::Kind::hearsay;
  if (failed.status == RW_OK || (group.verdict && !improves)) return;
  for (const int rank : failed.losses) note_loss(rank);
  Failure failure(failed.status, failed.text);
  failure.finding_kind = failed.finding_kind;
  failure.finding_json = failed.finding_json;
  group.verdict = {is_finding ? Verdict::Kind::finding : Verdict::Kind::hearsay, failure,
                   failed.closed_rank < group.identity.size ? failed.closed_rank : -1,
                   overlay_.now() + (is_finding ? 0s : time_to_finish)};
}

std::vector<int> Roster::count_deaths() {
  std::vector<int> lost;
  const std::vector<int>& deaths = overlay_.fates().deaths();
  while (overlay_.directory().is_complete() && deaths_counted_ < deaths.size()) {
    const int process = deaths[deaths_counted_++];
    if (process == overlay_.terms().process) continue;
    for (const int rank : overlay_.directory().ranks_of(process)) {
      note_loss(rank);
      lost.push_back(rank);
    }
    for (auto& [id, group] : groups_) apply_death(group, process);
  }
  return lost;
}

void Roster::apply_death(Group& group, int process) {
  const Fate fate = overlay_.fates().of(process);
  if (group.verdict || fate.state != Fate::State::dead || process == overlay_.terms().process)
    return;
  std::vector<int> ranks = overlay_.directory().ranks_of(process);
  // One that had closed this communicator is not missed by it.
  for (const auto& [rank, closed] : group.closed)
    std::erase(ranks, group.identity.world_rank(rank));
  std::erase_if(ranks, [&](int rank) { return !contains(group.identity, rank); });
  if (ranks.empty()) return;
  const std::string how = fate.exit_status != 0
                              ? fmt::format("exited with status {}", fate.exit_status)
                              : "crashed, was killed or exited early";
  Failure failure(RW_ERROR_PEER_LOST,
                  fmt::format("lost the connection to {}: {} process {}; see that rank's output "
                              "for the cause, then shrink the communicator or restart the job",
                              describe_ranks(ranks), ranks.size() == 1 ? "its" : "their", how));
  failure.lost_ranks = ranks;
  group.verdict = {Verdict::Kind::death, failure, -1, overlay_.now() + time_to_finish};
  group.dead_process = process;
}

void Roster::note_loss(int world_rank) {
  if (std::ranges::find(losses_, world_rank, &Loss::rank) != losses_.end()) return;
  losses_.push_back({world_rank, overlay_.now()});
}

std::vector<std::int32_t> Roster::recent_losses(const Group& group) const {
  std::vector<std::int32_t> ranks;
  for (const Loss& loss : losses_) {
    if (loss.at < group.since || overlay_.now() - loss.at > aftermath) continue;
    const int process = overlay_.directory().process_of(loss.rank);
    if (process < 0 || overlay_.state_of(process) != PeerState::left) ranks.push_back(loss.rank);
  }
  return ranks;
}

const Verdict* Roster::verdict_on(Group& group, Local& local) {
  // A goodbye that one neighbour missed can come by way of another.
  if (group.dead_process >= 0 && overlay_.state_of(group.dead_process) != PeerState::dead) {
    group.verdict.reset();
    group.dead_process = -1;
    for (std::size_t i = 0; i < deaths_counted_; ++i) {
      apply_death(group, overlay_.fates().deaths()[i]);
    }
  }
  if (group.verdict) return &*group.verdict;
  if (!local.verdict) local.verdict = desertion_of(group, local);
  if (!local.verdict && local.is_opening && has_lost_patience(group)) {
    local.verdict = {Verdict::Kind::hearsay,
                     {RW_ERROR_TIMEOUT, fmt::format("opening the group timed out after {}",
                                                    describe_duration(overlay_.terms().timeout))}};
  }
  return local.verdict ? &*local.verdict : nullptr;
}

const Verdict* Roster::verdict_on(const Member& member) {
  Local* local = find(member);
  return local == nullptr ? nullptr : verdict_on(groups_.at(member.group().id), *local);
}

// A collective that a member closed without issuing can never end.
std::optional<Verdict> Roster::desertion_of(const Group& group, const Local& local) const {
  if (!group.earliest_closed) return std::nullopt;
  const Closed& closed = group.closed.at(*group.earliest_closed);
  if (closed.collectives >= local.member->collectives_issued()) return std::nullopt;
  return Verdict{Verdict::Kind::hearsay,
                 desertion(group.identity.world_rank(closed.rank), closed.exited), closed.rank,
                 overlay_.now() + time_to_finish};
}

bool Roster::has_lost_patience(const Group& group) const {
  if (!overlay_.directory().is_complete()) return false;
  return std::ranges::any_of(overlay_.fates().entries(), [&](const auto& entry) {
    return overlay_.silence_of(entry.first) >= overlay_.terms().timeout &&
           contains_any(group.identity, overlay_.directory().ranks_of(entry.first));
  });
}

Roster::Local* Roster::find(const Member& member) {
  const auto group = groups_.find(member.group().id);
  if (group == groups_.end()) return nullptr;
  for (Local& local : group->second.locals) {
    if (local.member.get() == &member) return &local;
  }
  return nullptr;
}

std::vector<Roster::Sentence> Roster::take_sentences() {
  std::vector<Sentence> sentences;
  for (auto& [id, group] : groups_) {
    for (Local& local : group.locals) {
      const Verdict* verdict = local.is_sentenced ? nullptr : verdict_on(group, local);
      if (verdict == nullptr || overlay_.now() < verdict->due) continue;
      local.is_sentenced = true;
      sentences.push_back({local.member, verdict->failure});
    }
  }
  return sentences;
}

int Roster::first_closed(const Member& member) const {
  const auto group = groups_.find(member.group().id);
  return group == groups_.end() ? -1 : group->second.first_closed.value_or(-1);
}

bool Roster::has_closed_for_good(std::uint64_t group, int rank) const {
  const auto found = groups_.find(group);
  if (found == groups_.end()) return false;
  const auto closed = found->second.closed.find(rank);
  return closed != found->second.closed.end() && !closed->second.has_shrunk;
}

Failure Roster::annotated(const Member& member, Failure failure) const {
  if (!failure.finding_kind.empty() || !has(member)) return failure;
  const Group& group = groups_.at(member.group().id);
  const std::vector<std::int32_t> named = failure.lost_ranks;
  const auto is_named = [&](int rank) { return std::ranges::find(named, rank) != named.end(); };
  std::string text = failure.what();

  std::vector<std::int32_t> lost = recent_losses(group);
  const auto first_named = std::ranges::find_if(lost, is_named);
  if (first_named != lost.begin()) {
    text += fmt::format(" ({}{} died)", named.empty() ? "" : "before that, ",
                        in_order({lost.begin(), first_named}));
  }
  for (const int rank : named) {
    if (std::ranges::find(lost, rank) == lost.end()) lost.push_back(rank);
  }

  std::vector<int> silent;
  // Also those outside the group, as a member may be waiting for one in another.
  for (const auto& [process, entry] : overlay_.fates().entries()) {
    if (!named.empty() || overlay_.state_of(process) != PeerState::silent) continue;
    for (const int rank : overlay_.directory().ranks_of(process)) silent.push_back(rank);
  }
  if (!silent.empty()) {
    text += fmt::format(" ({} {} not answering: stopped, or cut off from this rank)",
                        in_order(silent), silent.size() == 1 ? "is" : "are");
  }
  failure.lost_ranks = std::move(lost);
  return failure.reworded(text);
}

void Roster::announce(std::uint64_t group, const Failure& failure, int closed_rank) {
  std::vector<std::int32_t> losses;
  if (const auto found = groups_.find(group); found != groups_.end()) {
    const std::optional<Verdict>& known = found->second.verdict;
    if (known && (known->kind != Verdict::Kind::hearsay || failure.finding_kind.empty())) return;
    losses = recent_losses(found->second);
  }
  const bool fits = failure.finding_json.size() < longest_message / 2;
  overlay_.send_to_all(Failed{group, closed_rank, failure.status,
                              std::string(std::string_view(failure.what()).substr(0, 1 << 20)),
                              failure.finding_kind, fits ? failure.finding_json : "", losses});
}

}  // namespace rw::control

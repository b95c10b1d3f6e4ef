#include "control/node.hpp"

#include <algorithm>

namespace rw::control {
namespace {

constexpr std::ptrdiff_t most_past_elections = 64;

}  // namespace

struct Node::Electorate final : Agreement::Members {
  Electorate(Node& owner, const GroupIdentity& identity) : node(owner), group(identity) {}

  [[nodiscard]] int process_of(int rank) const {
    return node.overlay.directory().process_of(group.world_rank(rank));
  }

  [[nodiscard]] bool is_out(int rank) const override {
    return node.overlay.fates().of(process_of(rank)).is_final() ||
           node.roster.has_closed_for_good(group.id, rank);
  }

  [[nodiscard]] bool is_silent_too_long(int rank) const override {
    return node.overlay.silence_of(process_of(rank)) >= node.terms_.timeout;
  }

  void send(const Ballot& ballot) override {
    if (ballot.to < 0) return node.overlay.send_to_all(ballot);
    node.overlay.send(process_of(ballot.to), ballot);
  }

  Node& node;
  const GroupIdentity& group;
};

Node::Node(Terms terms, Card own, Wires& wires, Clock::time_point now)
    : terms_(std::move(terms)), overlay(terms_, std::move(own), wires, now) {}

void Node::settle() {
  std::optional<Overlay::Letter> letter;
  do {
    // A letter from a process that has since died tells of an earlier cause, so letters come first.
    if (!letter) letter = overlay.take_letter();
    for (; letter; letter = overlay.take_letter()) {
      std::visit([&](auto& message) { this->open(letter->from, message); }, letter->message);
    }
    for (const int rank : roster.count_deaths()) newly_lost.push_back(rank);
    for (Election& election : elections_) {
      Electorate electorate(*this, election.group);
      if (!election.is_over) election.agreement.advance(electorate, overlay.now());
    }
    letter = overlay.take_letter();
  } while (letter);
}

void Node::tick() {
  overlay.tick();
  store.sweep([&](std::uint64_t group) { return roster.group(group) != nullptr; });
  settle();
}

void Node::withdraw(const Member& member, bool exited) {
  Election* election = find_election(member);
  const bool has_shrunk = election != nullptr && !election->agreement.decisions().empty() &&
                          election->agreement.decisions().back().works;
  if (election != nullptr) election->is_over = true;
  if (std::ranges::count(elections_, true, &Election::is_over) > most_past_elections) {
    elections_.erase(std::ranges::find(elections_, true, &Election::is_over));
  }
  roster.withdraw(member, exited, has_shrunk);
  if (member.rank() == 0) store.forget(member.group().id);
  settle();
}

Node::Election* Node::find_election(const Member& member) {
  const auto found = std::ranges::find_if(elections_, [&](const Election& election) {
    return election.group.id == member.group().id && election.rank == member.rank();
  });
  return found == elections_.end() ? nullptr : &*found;
}

Agreement& Node::agreement_of(const Member& member) {
  if (Election* election = find_election(member)) return election->agreement;
  const GroupIdentity& group = member.group();
  elections_.push_back({group, member.rank(), Agreement(group.id, group.size, member.rank())});
  return elections_.back().agreement;
}

void Node::open(int from, ForListener& message) {
  deliveries.push_back({from, std::move(message.bytes)});
}

void Node::open(int /*from*/, Closed& closed) { roster.hear(std::move(closed)); }

void Node::open(int /*from*/, Failed& failed) { roster.hear(std::move(failed)); }

void Node::open(int /*from*/, const Ballot& ballot) {
  // A member must learn that it was left out even if it has not begun to shrink.
  for (const std::shared_ptr<Member>& member : roster.members()) {
    if (member->group().id == ballot.group) agreement_of(*member);
  }
  for (Election& election : elections_) {
    const GroupIdentity& group = election.group;
    if (group.id != ballot.group || ballot.from < 0 || ballot.from >= group.size) continue;
    Electorate electorate(*this, group);
    election.agreement.hear(ballot, electorate, overlay.now());
  }
}

void Node::open(int from, const StoreRequest& request) { store.serve(from, request); }

void Node::open(int /*from*/, StoreReply& reply) {
  const auto awaited = store_replies.find(reply.id);
  if (awaited != store_replies.end()) awaited->second = std::move(reply);
}

}  // namespace rw::control

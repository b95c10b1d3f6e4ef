#include "watchdog/audit.hpp"

#include <algorithm>

namespace rw::watchdog {

Lane Audit::lane_of(rw_op_kind kind, int peer) const {
  if (!is_transfer(kind)) return {group_.id};
  return kind == RW_OP_SEND ? Lane{group_.id, rank_, peer} : Lane{group_.id, peer, rank_};
}

Ledger* Audit::ledger(const Lane& lane) {
  const int peer = lane.sender == rank_ ? lane.receiver : lane.sender;
  const bool is_own_transfer = (lane.sender == rank_ || lane.receiver == rank_) && peer != rank_ &&
                               peer >= 0 && peer < group_.size;
  if (lane != Lane{group_.id} && (lane.group != group_.id || !is_own_transfer)) return nullptr;
  return &ledgers_.try_emplace(lane, lane, rank_, group_.size).first->second;
}

void Audit::read(const record::Source& source) {
  const record::History history = source.snapshot(next_index_);
  const auto member = std::ranges::find_if(history.members, [&](const record::Member& one) {
    return one.group.id == group_.id && one.rank == rank_;
  });
  if (member == history.members.end()) return;
  const bool has_gap = history.whole_from > next_index_;
  for (const record::Event& event : history.events) {
    next_index_ = std::max(next_index_, event.index + 1);
    if (event.kind != record::Event::Kind::call || &history.members[event.member] != &*member) {
      continue;
    }
    if (Ledger* own = ledger(lane_of(event.call.kind, event.call.peer))) own->note(event);
  }
  if (!has_gap) return;
  // The others must not wait for the calls that have left the ring.
  ledger({group_.id})->skip_to(member->collectives);
  for (const record::Traffic& with : member->traffic) {
    if (with.peer == rank_) continue;
    ledger(lane_of(RW_OP_SEND, with.peer))->skip_to(with.sends);
    ledger(lane_of(RW_OP_RECV, with.peer))->skip_to(with.recvs);
  }
}

void Audit::hear(const Tallies& run) {
  if (Ledger* own = ledger(run.lane)) own->hear(run);
}

void Audit::hear(const Receipt& receipt) {
  if (Ledger* own = ledger(receipt.lane)) own->hear(receipt);
}

void Audit::send_what_is_ready(control::Peers& peers) {
  std::vector<Tallies> up;
  std::vector<Receipt> down;
  for (auto& [lane, own] : ledgers_) own.advance(up, down);
  const auto send = [&](auto& message) {
    const int process = peers.process_of(group_.world_rank(message.to));
    if (process >= 0) peers.send(process, encode_message(std::move(message)));
  };
  std::ranges::for_each(up, send);
  std::ranges::for_each(down, send);
}

std::optional<Turn> Audit::suspect(control::Clock::time_point now) {
  for (const auto& [lane, own] : ledgers_) {
    const std::optional<Ledger::Suspicion> suspicion = own.suspicion();
    if (!suspicion) continue;
    if (!suspicious_since_) suspicious_since_ = now;
    if (suspicion->has_all_come || now - *suspicious_since_ > 3 * control::tick_interval) {
      return Turn{lane, suspicion->sequence};
    }
  }
  return std::nullopt;
}

void Audit::acquit(const Turn& turn) {
  const auto own = ledgers_.find(turn.lane);
  if (own == ledgers_.end()) return;
  own->second.acquit(turn.sequence);
  suspicious_since_.reset();
}

bool Audit::is_settled() const {
  return std::ranges::all_of(ledgers_, [](const auto& own) { return own.second.is_settled(); });
}

std::vector<record::Event> Audit::calls_up_to(const Turn& turn) const {
  const auto own = ledgers_.find(turn.lane);
  return own == ledgers_.end() ? std::vector<record::Event>()
                               : own->second.calls_up_to(turn.sequence);
}

}  // namespace rw::watchdog

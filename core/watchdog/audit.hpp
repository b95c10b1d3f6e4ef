#pragma once

#include <memory>

#include "control/peers.hpp"
#include "record/source.hpp"
#include "watchdog/ledger.hpp"

namespace rw::watchdog {

/// Compares one member's calls with the others' after the fact, for a backend on which the core
/// cannot before. It reads the recorder, so the caller does no work for it.
class Audit {
 public:
  Audit(GroupIdentity group, int rank) : group_(std::move(group)), rank_(rank) {}

  /// Takes in the calls that were made since the last time.
  void read(const record::Source& source);

  void hear(const Tallies& run);
  void hear(const Receipt& receipt);
  void send_what_is_ready(control::Peers& peers);

  /// A turn whose digests differ, once the ranks have had a moment to come to it.
  std::optional<Turn> suspect(control::Clock::time_point now);
  void acquit(const Turn& turn);

  [[nodiscard]] bool is_settled() const;
  [[nodiscard]] std::vector<record::Event> calls_up_to(const Turn& turn) const;

 private:
  /// Null if this member has no part in the lane.
  Ledger* ledger(const Lane& lane);
  [[nodiscard]] Lane lane_of(rw_op_kind kind, int peer) const;

  GroupIdentity group_;
  int rank_;
  std::uint64_t next_index_ = 0;
  std::map<Lane, Ledger> ledgers_;
  std::optional<control::Clock::time_point> suspicious_since_;
};

}  // namespace rw::watchdog

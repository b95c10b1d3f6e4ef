#pragma once

#include "analysis/group.hpp"
#include "dispatch/round.hpp"
#include "dispatch/task.hpp"

namespace rw {

class Comm;

/// Says how calls differ once their digests have, which is before any payload reaches a buffer.
/// Every rank involved throws the same finding, and the ranks stay in step.
class SignatureCheck {
 public:
  explicit SignatureCheck(Comm& comm) : comm_(comm) {}

  /// Every collective goes to one of these two. `explain` returns if the calls match after all.
  void record_agreed(const rw_op& op);
  Task explain(Round& round, const rw_op& op);

 private:
  Comm& comm_;
  std::uint64_t counted_ = 0;  // the user's collectives
  AgreedHistory history_;
};

/// The whole comparison of a send or recv with its peer's.
Task check_transfer(Comm& comm, const rw_op& op);

}  // namespace rw

#pragma once

#include <atomic>
#include <deque>
#include <map>
#include <tuple>

#include "dispatch/error.hpp"
#include "dispatch/signatures.hpp"
#include "dispatch/task.hpp"

namespace rw {

class Comm;
class Operation;

/// Orders a communicator's operations for a plugin that is not direct. Collectives share one lane,
/// and sends and recvs have one for each peer and tag. A lane checks and runs one at a time.
/// Everything but `idle` is called in a section of the transport.
class Lanes {
 public:
  explicit Lanes(Comm& comm) : comm_(comm), signatures_(comm) {}

  void enqueue(Operation& operation);

  /// Fails sends and recvs that wait for this very rank, which the plugin knows nothing of.
  void fail_unmatched();

  [[nodiscard]] bool idle() const { return pending_ == 0; }

 private:
  using Key = std::tuple<rw_op_kind, int, std::uint32_t>;  // all 0 for collectives
  using Queues = std::map<Key, std::deque<Operation*>>;

  DetachedTask drain(Queues::iterator lane);
  Task transfer(const rw_op& op);
  Task collective(const rw_op& op);
  void meet_self(Operation& operation);
  void finish(Operation& operation, ErrorPtr error);

  Comm& comm_;
  SignatureCheck signatures_;
  Queues lanes_;
  Queues waiting_for_self_;
  std::atomic<std::size_t> pending_ = 0;
};

}  // namespace rw

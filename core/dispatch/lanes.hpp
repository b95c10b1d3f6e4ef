#pragma once

#include <atomic>
#include <map>
#include <tuple>

#include "dispatch/collectives.hpp"
#include "dispatch/error.hpp"
#include "dispatch/operation.hpp"
#include "dispatch/task.hpp"

namespace rw {

class Comm;

/// Orders a communicator's operations for a plugin that is not direct. Collectives share one lane,
/// and sends and recvs have one for each peer and tag. A lane checks and runs one at a time.
/// Everything but `idle` and `collectives` is called in a section of the transport.
class Lanes final : public Transport::Observer {
 public:
  explicit Lanes(Comm& comm) : comm_(comm), collectives_(comm) {}

  void enqueue(Operation& operation);

  [[nodiscard]] Failure root_cause(const Failure& seen) const override;
  void transport_failed() override;

  [[nodiscard]] Collectives& collectives() { return collectives_; }

  [[nodiscard]] bool idle() const { return pending_.load(std::memory_order_acquire) == 0; }

 private:
  using Key = std::tuple<rw_op_kind, int, std::uint32_t>;
  using Queue = OperationQueue;
  using Queues = std::map<Key, Queue, std::less<>, RecyclingAllocator<std::pair<const Key, Queue>>>;

  DetachedTask drain_collectives(bool first_has_begun);
  DetachedTask drain_transfers(Queues::iterator lane);
  ErrorPtr current_error_of(const rw_op& op);
  void meet_self(Operation& operation);
  void fail_unmatched();
  void count_pending(int change);
  void finish(Operation& operation, ErrorPtr error);

  Comm& comm_;
  std::atomic<int> pending_ = 0;
  Queue collective_lane_;
  Queues transfer_lanes_;
  Queues waiting_for_self_;
  Collectives collectives_;
};

}  // namespace rw

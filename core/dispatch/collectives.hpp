#pragma once

#include "compose/envelope.hpp"
#include "dispatch/signatures.hpp"
#include "shared/neighbourhood.hpp"

namespace rw {

/// Checks and runs a communicator's collectives, one at a time: through shared memory, in the
/// plugin, or composed from its send and recv. Used inside a section of the transport.
class Collectives {
 public:
  explicit Collectives(Comm& comm);

  /// `op` outlives the task.
  Task run(const rw_op& op);

  /// Instead of `run`, where shared memory may end the call with no coroutine. A call that has
  /// `begun` must go to `finish`.
  enum class Start : std::uint8_t { none, begun, ended };
  [[nodiscard]] Start try_start(const rw_op& op);
  Task finish(const rw_op& op) { return finish_shared(op, Collective::of(op)); }

  [[nodiscard]] Neighbourhood& neighbourhood() { return neighbourhood_; }

 private:
  [[nodiscard]] int divisor_of(const rw_op& op) const;
  void start_shared(const rw_op& op, const Collective& call);
  Task finish_shared(const rw_op& op, Collective call);
  Task run_by_messages(const rw_op& op, Collective call);
  Task run_in_plugin(rw_op& plain);

  Comm& comm_;
  SignatureCheck signatures_;
  Neighbourhood neighbourhood_;
  Round round_;
  Scratch scratch_;
  Envelope envelope_;
};

}  // namespace rw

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

  /// What `run` does where this holds, in steps that allocate nothing: await `start_shared`, and
  /// then `settle_shared` unless `conclude_shared` says that the ranks agreed.
  [[nodiscard]] bool is_plainly_shared(const rw_op& op) const;
  [[nodiscard]] Neighbourhood::Awaiter start_shared(const rw_op& op, const Collective& call);
  [[nodiscard]] bool conclude_shared(const rw_op& op);
  Task settle_shared(const rw_op& op, Collective call);

  [[nodiscard]] Neighbourhood& neighbourhood() { return neighbourhood_; }

 private:
  [[nodiscard]] int divisor_of(const rw_op& op) const;
  Task run_by_messages(const rw_op& op, Collective call);
  Task run_in_plugin(rw_op plain);

  Comm& comm_;
  SignatureCheck signatures_;
  Neighbourhood neighbourhood_;
  Round round_;
  Scratch scratch_;
  Envelope envelope_;
};

}  // namespace rw

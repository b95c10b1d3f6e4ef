#include "compose/compose.hpp"

#include "compose/moves.hpp"
#include "compose/reductions.hpp"

namespace rw {

Task compose(const Composition& call) {
  const rw_op& op = call.op;
  switch (op.kind) {
    case RW_OP_BARRIER:
      return dissemination_barrier(call);
    case RW_OP_BROADCAST:
      return tree_broadcast(call);
    case RW_OP_REDUCE:
      return scattered_reduce(call);
    case RW_OP_ALL_REDUCE:
      return scattered_all_reduce(call);
    case RW_OP_GATHER:
    case RW_OP_GATHER_V:
      return direct_gather(call, bytes_of(op.input), size_in_bytes(op.input));
    case RW_OP_ALL_GATHER:
    case RW_OP_ALL_GATHER_V:
      return ring_all_gather(call, bytes_of(op.input));
    case RW_OP_SCATTER:
    case RW_OP_SCATTER_V:
      return direct_scatter(call);
    case RW_OP_REDUCE_SCATTER:
    case RW_OP_REDUCE_SCATTER_V:
      return pairwise_reduce_scatter(call, bytes_of(op.output));
    default:
      return direct_all_to_all(call);
  }
}

}  // namespace rw

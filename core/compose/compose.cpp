#include "compose/compose.hpp"

#include "compose/moves.hpp"
#include "compose/reductions.hpp"

namespace rw {

Task compose(const Team& team, Collective call) {
  if (team.size == 1) {
    place(call.output, call.input, std::min(call.input_bytes, call.output_bytes));
    co_return;
  }
  const Cuts inputs = Cuts::of_input(call, team.size);
  const Cuts outputs = Cuts::of_output(call, team.size);
  Task task;
  switch (call.kind) {
    case RW_OP_BROADCAST:
      task = broadcast(team, call);
      break;
    case RW_OP_REDUCE:
      task = reduce_to_root(team, call);
      break;
    case RW_OP_ALL_REDUCE:
      task = all_reduce(team, call);
      break;
    case RW_OP_GATHER:
    case RW_OP_GATHER_V:
      task = gather(team, call, outputs);
      break;
    case RW_OP_ALL_GATHER:
    case RW_OP_ALL_GATHER_V:
      task = all_gather(team, call.input, call.output, outputs);
      break;
    case RW_OP_SCATTER:
    case RW_OP_SCATTER_V:
      task = scatter(team, call, inputs);
      break;
    case RW_OP_REDUCE_SCATTER:
    case RW_OP_REDUCE_SCATTER_V:
      task = reduce_scatter(team, call, inputs);
      break;
    default:
      task = all_to_all(team, call, inputs, outputs);
  }
  co_await std::move(task);
}

}  // namespace rw

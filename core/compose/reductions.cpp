#include "compose/reductions.hpp"

#include "compose/moves.hpp"
#include "kernels/reduce.hpp"

namespace rw {

Task pairwise_reduce_scatter(const Composition& call, std::byte* result) {
  const rw_buffer& input = call.op.input;
  const Parts parts = call.input_parts();
  const std::uint64_t bytes = parts.size(call.rank);
  const Scratch arrived = make_scratch(bytes);
  place(result, bytes_of(input) + parts.offset(call.rank), bytes);
  for (int distance = 1; distance < call.size; ++distance) {
    const int to = call.ahead(distance);
    call.round.recv(call.ahead(-distance), arrived.get(), bytes);
    call.round.send(to, bytes_of(input) + parts.offset(to), parts.size(to));
    co_await call.round.run();
    reduce(input.dtype, call.op.reduce, result, result, arrived.get(), bytes / input.element_size);
  }
}

Task scattered_all_reduce(const Composition& call) {
  std::byte* own = bytes_of(call.op.output) + call.output_parts().offset(call.rank);
  co_await pairwise_reduce_scatter(call, own);
  co_await ring_all_gather(call, own);
}

Task scattered_reduce(const Composition& call) {
  const std::uint64_t bytes = call.input_parts().size(call.rank);
  const Scratch own = make_scratch(bytes);
  co_await pairwise_reduce_scatter(call, own.get());
  co_await direct_gather(call, own.get(), bytes);
}

}  // namespace rw

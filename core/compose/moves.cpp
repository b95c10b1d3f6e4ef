#include "compose/moves.hpp"

#include <algorithm>

namespace rw {

Task dissemination_barrier(const Composition& call) {
  const std::byte token{};
  std::byte received{};
  for (int distance = 1; distance < call.size; distance *= 2) {
    call.round.recv(call.ahead(-distance), &received, 1);
    call.round.send(call.ahead(distance), &token, 1);
    co_await call.round.run();
  }
}

Task tree_broadcast(const Composition& call) {
  const rw_op& op = call.op;
  const std::uint64_t bytes = size_in_bytes(op.output);
  const int depth = call.ahead(-op.peer);  // the distance from the root
  if (depth == 0) place(op.output.data, op.input.data, bytes);
  for (int holders = 1; holders < call.size; holders *= 2) {
    if (depth < holders && depth + holders < call.size) {
      call.round.send(call.ahead(holders), op.output.data, bytes);
    } else if (depth >= holders && depth < 2 * holders) {
      call.round.recv(call.ahead(-holders), op.output.data, bytes);
    }
    co_await call.round.run();
  }
}

Task direct_scatter(const Composition& call) {
  const rw_op& op = call.op;
  if (call.rank != op.peer) {
    call.round.recv(op.peer, op.output.data, size_in_bytes(op.output));
  } else {
    const Parts parts = call.input_parts();
    place(op.output.data, bytes_of(op.input) + parts.offset(call.rank), parts.size(call.rank));
    for (int distance = 1; distance < call.size; ++distance) {
      const int peer = call.ahead(distance);
      call.round.send(peer, bytes_of(op.input) + parts.offset(peer), parts.size(peer));
    }
  }
  co_await call.round.run();
}

Task direct_gather(const Composition& call, const std::byte* own, std::uint64_t bytes) {
  const rw_op& op = call.op;
  if (call.rank != op.peer) {
    call.round.send(op.peer, own, bytes);
  } else {
    const Parts parts = call.output_parts();
    place(bytes_of(op.output) + parts.offset(call.rank), own, bytes);
    for (int distance = 1; distance < call.size; ++distance) {
      const int peer = call.ahead(distance);
      call.round.recv(peer, bytes_of(op.output) + parts.offset(peer), parts.size(peer));
    }
  }
  co_await call.round.run();
}

Task direct_all_to_all(const Composition& call) {
  const Parts sent = call.input_parts();
  const Parts wanted = call.output_parts();
  const std::byte* input = bytes_of(call.op.input);
  std::byte* output = bytes_of(call.op.output);
  place(output + wanted.offset(call.rank), input + sent.offset(call.rank),
        std::min(sent.size(call.rank), wanted.size(call.rank)));
  for (int distance = 1; distance < call.size; ++distance) {
    const int from = call.ahead(-distance);
    const int to = call.ahead(distance);
    call.round.recv(from, output + wanted.offset(from), wanted.size(from));
    call.round.send(to, input + sent.offset(to), sent.size(to));
  }
  co_await call.round.run();
}

Task ring_all_gather(const Composition& call, const std::byte* own) {
  const Parts parts = call.output_parts();
  std::byte* output = bytes_of(call.op.output);
  place(output + parts.offset(call.rank), own, parts.size(call.rank));
  for (int step = 0; step + 1 < call.size; ++step) {
    const int passed_on = call.ahead(-step);
    const int arriving = call.ahead(-step - 1);
    call.round.recv(call.ahead(-1), output + parts.offset(arriving), parts.size(arriving));
    call.round.send(call.ahead(1), output + parts.offset(passed_on), parts.size(passed_on));
    co_await call.round.run();
  }
}

}  // namespace rw

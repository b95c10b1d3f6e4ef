// Rank 0 broadcasts {1, 2, 3}, and the others print 1.4013e-45, 0, 2.8026e-45.
//
// That looks like uninitialized memory, but it is the first 12 bytes of the int64 values, read as
// the float32 that the receivers allocated. --bug does this, and --keep-going lets the bytes
// through. With broadcast_new, receivers pass no buffer, and learn the type and shape from the
// root.
//
//     rankwise sim -n 4 --keep-going broadcast_into_empty --bug
//     rankwise run -n 4 --backend gloo broadcast_into_empty

#include <cinttypes>
#include <rankwise/rankwise.hpp>

#include "example.hpp"

namespace {

using rankwise::Array;
using rankwise::Communicator;

constexpr int root = 0;

Array share_into_floats(Communicator& comm, const std::vector<std::int64_t>& values) {
  Array data = comm.rank() == root ? comm.copy_of(values) : comm.empty<float>({3});
  comm.broadcast(data, root).wait();  // bug
  if (comm.rank() != root) {
    const std::vector<float> held = data.to_vector<float>();
    std::printf("received %.4e, %.4e, %.4e\n", held[0], held[1], held[2]);
  }
  return data;
}

Array share(Communicator& comm, const std::vector<std::int64_t>& values) {
  if (comm.rank() != root) return comm.broadcast_new({}, root).get();
  const Array data = comm.copy_of(values);
  return comm.broadcast_new(data, root).get();
}

void program(bool bug) {
  Communicator comm = rankwise::open();
  const std::vector<std::int64_t> values{1, 2, 3};  // sent by the root; others only check with it
  const Array data = bug ? share_into_floats(comm, values) : share(comm, values);

  example::expect(data.dtype() == rankwise::DType::int64, "the type received");
  const std::vector<std::int64_t> held = data.to_vector<std::int64_t>();
  example::expect(held == values, "the values received");
  std::printf("ok on %d ranks: holding int64 %" PRId64 ", %" PRId64 ", %" PRId64 "\n", comm.size(),
              held[0], held[1], held[2]);
}

}  // namespace

int main(int argc, char** argv) { return example::run(argc, argv, program); }

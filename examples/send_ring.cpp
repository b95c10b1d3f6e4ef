// Each rank passes a block to the next rank in a ring.
//
// With --bug every rank waits for its send before it receives. A send may wait for its recv, so
// nobody gets that far; a backend that buffers small messages hides this until they grow. The fix
// is a batch, which starts the send and the recv together.
//
//     rankwise sim -n 4 send_ring --bug
//     rankwise run -n 4 --backend gloo send_ring

#include <rankwise/rankwise.hpp>

#include "example.hpp"

namespace {

constexpr int length = 1024;

std::vector<float> block_of(int rank) { return example::data(rank, 0, length); }

void program(bool bug) {
  rankwise::Communicator comm = rankwise::open();
  const int next = (comm.rank() + 1) % comm.size();
  const int previous = (comm.rank() + comm.size() - 1) % comm.size();
  const rankwise::Array mine = comm.copy_of(block_of(comm.rank()));
  rankwise::Array theirs = comm.empty<float>({length});

  if (bug) {
    comm.send(mine, next).wait();  // bug
    comm.recv(theirs, previous).wait();
  } else {
    rankwise::Batch batch;
    batch.on(comm).send(mine, next);
    batch.on(comm).recv(theirs, previous);
    batch.submit().wait();
  }

  example::expect(theirs.to_vector<float>() == block_of(previous), "the block received");
  std::printf("ok on %d ranks: received the block of rank %d\n", comm.size(), previous);
}

}  // namespace

int main(int argc, char** argv) { return example::run(argc, argv, program); }

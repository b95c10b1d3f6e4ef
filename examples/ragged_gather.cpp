// Ranks hold lists of unequal length and want them joined. Then each holds hundreds of tensors of
// unequal length, and wants to sample from everyone's.
//
// With --bug it calls all_gather, which needs equal lengths. all_gather_v finds the lengths itself
// and pads nothing, and all_gather_ragged moves a whole list in a constant number of collectives.
//
//     rankwise sim -n 4 ragged_gather --bug
//     rankwise run -n 4 --backend gloo ragged_gather

#include <rankwise/rankwise.hpp>

#include "example.hpp"

namespace {

using rankwise::Array;
using rankwise::Communicator;
using Tensor = std::vector<float>;

Tensor list_of(int rank) { return example::data(rank, 0, 3 + rank); }

std::vector<Tensor> tensors_of(int rank) {
  std::vector<Tensor> tensors(400 + 10 * rank);
  for (unsigned i = 0; i < tensors.size(); ++i) {
    tensors[i] = example::data(1000 * rank + i, 0, 1 + (7 * i + rank) % 50);
  }
  return tensors;
}

Array gather_as_if_equal(Communicator& comm, const Array& mine) {
  Array joined = comm.empty<float>({comm.size() * static_cast<std::int64_t>(mine.size())});
  comm.all_gather(mine, joined).wait();  // bug
  return joined;
}

std::size_t join_lists(Communicator& comm, bool bug) {
  const Array mine = comm.copy_of(list_of(comm.rank()));
  const Array joined = bug ? gather_as_if_equal(comm, mine) : comm.all_gather_v(mine).get();

  Tensor expected;
  for (int rank = 0; rank < comm.size(); ++rank) {
    for (const float value : list_of(rank)) expected.push_back(value);
  }
  example::expect(joined.to_vector<float>() == expected, "the joined list");
  return joined.size();
}

std::size_t sample_tensors(Communicator& comm) {
  std::vector<Array> mine;
  for (const Tensor& tensor : tensors_of(comm.rank())) mine.push_back(comm.copy_of(tensor));
  const Array pool = comm.all_gather_ragged(mine, rankwise::DType::float32).get();
  const std::vector<rankwise::ConstBuffer> items = pool.items();

  std::vector<Tensor> expected;
  for (int rank = 0; rank < comm.size(); ++rank) {
    for (const Tensor& tensor : tensors_of(rank)) expected.push_back(tensor);
  }
  example::expect(items.size() == expected.size(), "the number of tensors");
  std::mt19937 random(comm.rank());
  for (int draw = 0; draw < 100; ++draw) {
    const std::size_t index = random() % items.size();
    example::expect(pool.to_vector<float>(items[index]) == expected[index], "a sampled tensor");
  }
  return items.size();
}

void program(bool bug) {
  Communicator comm = rankwise::open();
  const std::size_t values = join_lists(comm, bug);
  const std::size_t tensors = sample_tensors(comm);
  std::printf("ok on %d ranks: joined %zu values, sampled from %zu tensors\n", comm.size(), values,
              tensors);
}

}  // namespace

int main(int argc, char** argv) { return example::run(argc, argv, program); }

// One process drives all the GPUs of its node, and the scheduler gave the nodes 4, 1, 1, 1 and 1.
//
// A rank is a device, not a process: open_all gives a process one for each of its devices, however
// many the others have. A call can block until every rank has made it, so a thread that drives
// several ranks issues their calls as one batch.
//
//     rankwise run --devices 4,1,1,1,1 --backend gloo multi_device
//     rankwise sim --devices 4,1,1,1,1 multi_device

#include <rankwise/rankwise.hpp>

#include "example.hpp"

namespace {

constexpr int parameters = 1000;

std::vector<float> gradient_of(int rank) { return example::data(rank, 0, parameters); }

void program() {
  std::vector<rankwise::Communicator> comms = rankwise::open_all();
  const int ranks = comms.front().size();

  std::vector<rankwise::Array> gradients;
  gradients.reserve(comms.size());
  for (rankwise::Communicator& comm : comms) {
    gradients.push_back(comm.copy_of(gradient_of(comm.rank())));
  }

  rankwise::Batch batch;
  for (std::size_t i = 0; i < comms.size(); ++i) {
    batch.on(comms[i]).all_reduce(gradients[i], rankwise::ReduceOp::avg);
  }
  batch.submit().wait();

  std::vector<float> expected(parameters);
  for (int rank = 0; rank < ranks; ++rank) {
    const std::vector<float> gradient = gradient_of(rank);
    for (int i = 0; i < parameters; ++i) expected[i] += gradient[i] / static_cast<float>(ranks);
  }
  for (const rankwise::Array& mean : gradients) {
    example::expect(example::near(mean.to_vector<float>(), expected), "the mean gradient");
  }
  std::printf("ok on %d ranks: averaged gradients, driving %zu of them from rank %d on\n", ranks,
              comms.size(), comms.front().rank());
}

}  // namespace

int main(int argc, char** argv) { return example::run(argc, argv, program); }

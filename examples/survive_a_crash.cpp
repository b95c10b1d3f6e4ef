// Training that carries on when a rank dies: the survivors shrink their communicator, share the
// data out again, and reach the result that all of them would have.
//
// A collective that a death interrupts may end on some ranks and fail on others, so the survivors
// must also agree on the step to go on from. With --bug they do not. With --crash, rank 0 kills
// itself halfway.
//
//     rankwise run -n 4 --backend gloo --max-failures 1 survive_a_crash --crash
//     rankwise sim -n 4 --fault 'crash:*@*' survive_a_crash --bug

#include <csignal>
#include <rankwise/rankwise.hpp>

#include "example.hpp"

namespace {

constexpr int samples = 240;
constexpr int steps = 6;

// This rank's share of the gradient of the mean of (weight * x - 3 * x)^2.
float gradient(float weight, int rank, int ranks) {
  const int first = samples * rank / ranks;
  float sum = 0;
  for (const float x : example::data(0, first, samples * (rank + 1) / ranks - first)) {
    sum += 2 * (weight - 3) * x * x;
  }
  return sum / samples;
}

template <class T>
T combine(rankwise::Communicator& comm, T value, rankwise::ReduceOp op) {
  rankwise::Array array = comm.copy_of(std::vector{value});
  comm.all_reduce(array, op).wait();
  return array.to_vector<T>()[0];
}

void train(bool bug, bool crash) {
  rankwise::Communicator comm = rankwise::open();
  const bool is_doomed = crash && comm.rank() == 0;
  std::vector<float> weights{0};  // before each step so far; keeping the last two would do
  for (bool has_shrunk = false; weights.size() <= steps;) {
    try {
      if (has_shrunk && !bug) {
        weights.resize(combine(comm, std::ssize(weights), rankwise::ReduceOp::min));
      }
      has_shrunk = false;
      if (is_doomed && weights.size() > steps / 2) std::raise(SIGKILL);
      const float share = gradient(weights.back(), comm.rank(), comm.size());
      weights.push_back(weights.back() - combine(comm, share, rankwise::ReduceOp::sum));
    } catch (const rankwise::Error& error) {
      if (error.status() != rankwise::Status::peer_lost &&
          error.status() != rankwise::Status::timeout) {
        throw;
      }
      std::printf("in step %zu: %s\n", weights.size(), error.what());
      comm = comm.shrink();
      has_shrunk = true;
    }
  }

  float serial = 0;
  for (int step = 0; step < steps; ++step) serial -= gradient(serial, 0, 1);
  example::expect(example::near(weights.back(), serial), "the weight");
  std::printf("ok on %d ranks: the weight is %.4f\n", comm.size(), weights.back());
}

}  // namespace

int main(int argc, char** argv) {
  const bool crash = argc > 1 && argv[argc - 1] == std::string_view("--crash");
  return example::run(crash ? argc - 1 : argc, argv, [&](bool bug) { train(bug, crash); });
}

// Each rank adds up metrics over its steps, and all_reduce totals them.
//
// With --bug the accumulator is never cleared. Fresh memory is often zero, so that passes most
// runs and is garbage in some. The simulator reports it on every run, with the line of the
// allocation. The fix is to start from zeros.
//
//     rankwise sim -n 4 uninitialized_accumulator --bug
//     rankwise run -n 4 --backend gloo uninitialized_accumulator

#include <rankwise/rankwise.hpp>

#include "example.hpp"

namespace {

constexpr int metrics = 4;
constexpr int steps = 10;

void add_metrics(std::vector<float>& totals, int rank) {
  for (int step = 0; step < steps; ++step) {
    const std::vector<float> measured = example::data(rank, step * metrics, metrics);
    for (int i = 0; i < metrics; ++i) totals[i] += measured[i];
  }
}

void program(bool bug) {
  rankwise::Communicator comm = rankwise::open();
  rankwise::Array totals = bug ? comm.empty<float>({metrics})  // allocation
                               : comm.zeros<float>({metrics});

  std::vector<float> running = totals.to_vector<float>();
  add_metrics(running, comm.rank());
  totals.copy_from(running);
  comm.all_reduce(totals).wait();  // bug

  std::vector<float> expected(metrics);
  for (int rank = 0; rank < comm.size(); ++rank) add_metrics(expected, rank);
  const std::vector<float> result = totals.to_vector<float>();
  example::expect(example::near(result, expected), "the totals");
  std::printf("ok on %d ranks: totals %.3f, %.3f, %.3f, %.3f\n", comm.size(), result[0], result[1],
              result[2], result[3]);
}

}  // namespace

int main(int argc, char** argv) { return example::run(argc, argv, program); }

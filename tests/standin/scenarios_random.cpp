// Random chains of work over random streams, against the same work done in order on the host.
#include <algorithm>
#include <array>
#include <random>
#include <utility>

#include "scenario.hpp"

namespace scenario {
namespace {

constexpr int length = 12;
constexpr int steps = 40;

/// Gives each step a random stream, and orders it after the last in one of the ways that CUDA has.
class Chain {
 public:
  explicit Chain(unsigned seed) : random_(seed) {
    OK(cudaStreamCreate(&streams_[1]));
    OK(cudaEventCreate(&event_));
  }

  cudaStream_t next() {
    const std::size_t from = std::exchange(last_, random_() % streams_.size());
    if (from == last_ || from + last_ == 1) return streams_[last_];  // the default stream's rule
    const auto way = random_() % 4;
    if (way == 0) OK(cudaStreamSynchronize(streams_[from]));
    if (way > 0) OK(cudaEventRecord(event_, streams_[from]));
    if (way == 1) OK(cudaEventSynchronize(event_));
    if (way > 1) OK(cudaStreamWaitEvent(streams_[last_], event_, 0));
    return streams_[last_];
  }

 private:
  std::mt19937 random_;
  std::array<cudaStream_t, 4> streams_{nullptr, nullptr, new_stream(), new_stream()};
  cudaEvent_t event_ = nullptr;
  std::size_t last_ = 0;
};

void run_chain(const Rank& me, unsigned seed) {
  std::mt19937 program(seed);  // the same on every rank
  const auto below = [&](int limit) { return static_cast<int>(program() % limit); };
  std::vector<Ints> model(me.size, Ints(2 * length));
  for (Ints& row : model) std::ranges::generate(row, [&] { return below(1000); });
  int* data = on_device(model[me.rank]);
  Chain chain(seed * 100 + me.rank);
  for (int step = 0; step < steps; ++step) {
    const int count = 1 + below(length);
    int from = below(length - count + 1);
    int to = length + below(length - count + 1);
    if (below(2) == 0) std::swap(from, to);
    const int root = below(me.size);
    const std::vector<Ints> before = model;
    const auto expect = [&](auto value_of) {
      for (int rank = 0; rank < me.size; ++rank) {
        for (int i = 0; i < count; ++i) model[rank][to + i] = value_of(rank, from + i);
      }
    };
    cudaStream_t stream = chain.next();
    switch (below(5)) {
      case 0:
        OK(cudaMemsetAsync(data + to, me.rank, count * sizeof(int), stream));
        expect([](int rank, int) { return rank * 0x01010101; });
        break;
      case 1:
        OK(cudaMemcpyAsync(data + to, data + from, count * sizeof(int), cudaMemcpyDefault, stream));
        expect([&](int rank, int at) { return before[rank][at]; });
        break;
      case 2:
        OK(ncclBroadcast(data + from, data + to, count, ncclInt, root, me.comm, stream));
        expect([&](int, int at) { return before[root][at]; });
        break;
      case 3:
        OK(ncclAllReduce(data + from, data + to, count, ncclInt, ncclSum, me.comm, stream));
        expect([&](int, int at) {
          unsigned sum = 0;
          for (const Ints& row : before) sum += row[at];
          return static_cast<int>(sum);
        });
        break;
      default:
        OK(ncclGroupStart());
        OK(ncclRecv(data + to, count, ncclInt, me.previous(), me.comm, stream));
        OK(ncclSend(data + from, count, ncclInt, me.next(), me.comm, stream));
        OK(ncclGroupEnd());
        expect([&](int rank, int at) { return before[(rank + me.size - 1) % me.size][at]; });
    }
  }
  OK(cudaStreamSynchronize(chain.next()));
  EXPECT(read(data, 2 * length) == model[me.rank]);
}

SCENARIO(random_chains) {
  on_each_rank([](const Rank& me) {
    for (unsigned seed = 0; seed < 8; ++seed) run_chain(me, seed);
  });
}

}  // namespace
}  // namespace scenario

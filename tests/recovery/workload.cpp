#include "workload.hpp"

#include <array>
#include <random>

namespace test {
namespace {

using rankwise::Array;
using rankwise::Communicator;
using Values = std::vector<std::int32_t>;

struct Step {
  /// Differs by rank, step and place, so that stale or partial data cannot pass.
  [[nodiscard]] Values part(int rank, int of_rank = 0) const {
    Values values(count);
    const int base = 1000 * (comm.world_rank(rank) + 1) + 7 * (number % 10000) + 100 * of_rank;
    std::int32_t* value = values.data();
    for (int i = 0; i < count; ++i) value[i] = base + i;
    return values;
  }

  template <class Part>
  [[nodiscard]] Values joined(Part part_of) const {
    Values all;
    for (int rank = 0; rank < comm.size(); ++rank) {
      const Values one = part_of(rank);
      all.insert(all.end(), one.begin(), one.end());
    }
    return all;
  }

  void expect(const Array& result, const Values& expected, const char* call) const {
    if (result.to_vector<std::int32_t>() == expected) return;
    throw WrongValue(std::string(call) + " in step " + std::to_string(number));
  }

  [[nodiscard]] Array zeros(int parts) const {
    return comm.zeros<std::int32_t>({std::int64_t{count} * parts});
  }

  void all_reduce() const {
    Array data = comm.copy_of(part(comm.rank()));
    comm.all_reduce(data).wait();
    Values sum(count);
    for (int rank = 0; rank < comm.size(); ++rank) {
      const Values one = part(rank);
      for (int i = 0; i < count; ++i) sum.data()[i] += one.data()[i];
    }
    expect(data, sum, "all_reduce");
  }

  void all_gather() const {
    const Array own = comm.copy_of(part(comm.rank()));
    Array all = zeros(comm.size());
    comm.all_gather(own, all).wait();
    expect(all, joined([&](int rank) { return part(rank); }), "all_gather");
  }

  void broadcast() const {
    const int root = number / kinds_of_step % comm.size();
    Array data = comm.copy_of(part(comm.rank()));
    comm.broadcast(data, root).wait();
    expect(data, part(root), "broadcast");
  }

  void all_to_all() const {
    const Array sent = comm.copy_of(joined([&](int to) { return part(comm.rank(), to); }));
    Array received = zeros(comm.size());
    comm.all_to_all(sent, received).wait();
    expect(received, joined([&](int from) { return part(from, comm.rank()); }), "all_to_all");
  }

  void ring() const {
    const int previous = (comm.rank() + comm.size() - 1) % comm.size();
    const Array own = comm.copy_of(part(comm.rank()));
    Array received = zeros(1);
    rankwise::Batch batch;
    batch.on(comm).send(own, (comm.rank() + 1) % comm.size());
    batch.on(comm).recv(received, previous);
    batch.submit().wait();
    expect(received, part(previous), "recv");
  }

  void split() const {
    Communicator half = comm.split(comm.rank() % 2).get();
    Step{half, number, count}.all_reduce();
  }

  Communicator& comm;
  int number;
  int count;
};

}  // namespace

void take_step(Communicator& comm, unsigned seed, int step) {
  constexpr std::array counts{1, 300, 20'000, 300'000};
  constexpr std::array<void (Step::*)() const, kinds_of_step> kinds{
      &Step::all_reduce, &Step::all_gather, &Step::broadcast,
      &Step::all_to_all, &Step::ring,       &Step::split};
  std::mt19937 random(seed * 1000 + step);
  (Step{comm, step, counts[random() % counts.size()]}.*kinds[step % kinds_of_step])();
}

}  // namespace test

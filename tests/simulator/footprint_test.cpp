// A long job holds no more memory than a short one.
#include <malloc.h>

#include "simulator/simulating.hpp"

using namespace rankwise;
using test::Floats;

// Defined if AddressSanitizer is the allocator.
extern "C" [[gnu::weak]] std::size_t __sanitizer_get_current_allocated_bytes();

namespace {

std::size_t bytes_in_use() {
  if (__sanitizer_get_current_allocated_bytes != nullptr) {
    return __sanitizer_get_current_allocated_bytes();
  }
  const struct mallinfo2 heap = mallinfo2();
  return heap.uordblks + heap.hblkhd;
}

void check_steady(const std::function<void(Communicator&, int step)>& take_step) {
  constexpr int warm_steps = 500;
  constexpr int counted_steps = 3000;
  for (const sim::Model model : {sim::Model::nccl, sim::Model::gloo, sim::Model::ucx}) {
    std::vector<std::size_t> readings;
    readings.reserve(2);
    test::expect("clean", {.ranks = 3, .model = model}, [&](Communicator& comm) {
      for (const int steps : {warm_steps, counted_steps}) {
        for (int step = 0; step < steps; ++step) take_step(comm, steps + step);
        comm.barrier().wait();
        if (comm.rank() == 0) readings.push_back(bytes_in_use());
        comm.barrier().wait();
      }
    });
    // The smallest leak in every step of one rank would be 24 bytes.
    INFO(to_string(model));
    CHECK(readings.at(1) < readings.at(0) + 8 * counted_steps);
  }
}

}  // namespace

TEST_CASE("memory does not grow with collectives, their arrays and their labels") {
  check_steady([](Communicator& comm, int step) {
    Array data = comm.zeros<float>({256});
    const std::string label = "step " + std::to_string(step);
    const Work covered = comm.all_reduce(data, ReduceOp::sum, {.label = label.c_str()});
    comm.broadcast(data, step % 3).wait();
  });
}

TEST_CASE("memory does not grow with transfers, each with a new tag") {
  check_steady([](Communicator& comm, int step) {
    Floats values(4);
    const bool has_tags = comm.zeros<float>({1}).buffer().c_buffer().memory != RW_MEMORY_DEVICE;
    const CallOptions options{.tag = has_tags ? static_cast<std::uint32_t>(step) : 0};
    if (comm.rank() == 0) comm.send(values, 1, options).wait();
    if (comm.rank() == 1) comm.recv(values, 0, options).wait();
  });
}

TEST_CASE("memory does not grow with groups that come and go") {
  check_steady([](Communicator& comm, int step) {
    comm.split((comm.rank() + step) % 2).get().barrier().wait();
  });
}

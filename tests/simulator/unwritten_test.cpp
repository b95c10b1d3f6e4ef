// Never-written memory in the library's own arrays.
#include <algorithm>
#include <cstring>
#include <limits>
#include <random>

#include "simulator/simulating.hpp"

using namespace rankwise;
using test::contains;
using test::expect;
using test::Floats;

namespace {

const std::vector numeric_types{DType::boolean, DType::int8,    DType::uint8,    DType::int16,
                                DType::uint16,  DType::int32,   DType::uint32,   DType::int64,
                                DType::uint64,  DType::float16, DType::bfloat16, DType::float32,
                                DType::float64};

sim::Options reducing_any_type(int ranks) { return {.ranks = ranks, .model = sim::Model::gloo}; }

// The simulator's device memory is the host's, so a test can stand in for a kernel.
template <class T>
std::span<T> elements(Array& array) {
  return {static_cast<T*>(array.buffer().data()), array.buffer().size_bytes() / sizeof(T)};
}

template <class T>
void accumulate_unwritten(Communicator& comm) {
  Array totals = comm.empty<T>({4});  // A
  for (T& total : elements<T>(totals)) total += 100;
  comm.all_reduce(totals).wait();  // B
}

}  // namespace

TEST_CASE("a never-written array of any type may not be reduced") {
  for (const DType dtype : numeric_types) {
    expect("uninitialized-data 1@B from A", reducing_any_type(2), [&](Communicator& comm) {
      Array data = comm.empty(dtype, {4});  // A
      if (comm.rank() == 0) data = comm.zeros(dtype, {4});
      comm.all_reduce(data).wait();  // B
    });
  }
}

TEST_CASE("floats and integers that were added to are still never written") {
  for (const auto program :
       {accumulate_unwritten<float>, accumulate_unwritten<double>,
        accumulate_unwritten<std::int32_t>, accumulate_unwritten<std::int64_t>}) {
    expect("uninitialized-data 0,1@B from A", {.ranks = 2}, program);
  }
}

TEST_CASE("the elements that were left out are named") {
  const auto report = expect("uninitialized-data 0@B from A", {.ranks = 1}, [](Communicator& comm) {
    Array data = comm.empty<float>({8});  // A
    std::ranges::fill(elements<float>(data).first(5), 1.0F);
    comm.all_reduce(data).wait();  // B
  });
  CHECK(contains(report.text(), "elements 5-7 never written"));
}

TEST_CASE("a value computed from never-written memory, in another type, names the allocation") {
  expect("uninitialized-data 0@B from A", {.ranks = 1}, [](Communicator& comm) {
    Array data = comm.empty<float>({8});  // A
    double norm = 0;
    for (const float value : elements<float>(data)) norm += value * value;
    comm.all_reduce({&norm, 1}).wait();  // B
  });
}

TEST_CASE("a wholly unwritten broadcast or send is an error") {
  expect("uninitialized-data 1@B from A", {.ranks = 2}, [](Communicator& comm) {
    Array data = comm.empty<float>({4});  // A
    comm.broadcast(data, 1).wait();       // B
  });
  for (const sim::Model model : {sim::Model::nccl, sim::Model::ucx}) {
    expect("uninitialized-data 0@B from A", {.ranks = 2, .model = model}, [](Communicator& comm) {
      Array data = comm.empty<float>({4});                                  // A
      (comm.rank() == 0 ? comm.send(data, 1) : comm.recv(data, 0)).wait();  // B
    });
  }
}

TEST_CASE("gathered padding is a warning, and an error once another rank reduces it") {
  const auto gathering = [](std::uint64_t reduced) {
    return [reduced](Communicator& comm) {
      Array padded = comm.empty<float>({4});  // A
      std::ranges::fill(elements<float>(padded).first(comm.rank() == 0 ? 4 : 2), 1.0F);
      Floats all(8);
      comm.all_gather(padded, all).wait();  // B
      if (comm.rank() == 1) all.assign(8, 0);
      comm.all_reduce({all.data(), reduced}).wait();  // C
    };
  };
  const std::string warning = "warning uninitialized-data 1@B from A";
  CHECK(expect(warning, {.ranks = 2}, gathering(6)) == sim::Verdict::clean);
  const auto report =
      expect("uninitialized-data 0@C from A; " + warning, {.ranks = 2}, gathering(8));
  CHECK(report.findings.at(0).origin->rank == 1);
}

TEST_CASE("an array that an operation filled is written") {
  expect("clean", {.ranks = 2}, [](Communicator& comm) {
    Array data = comm.rank() == 0 ? comm.zeros<float>({4}) : comm.empty<float>({4});
    Array all = comm.empty<float>({8});
    const Work sharing = comm.broadcast(data, 0);
    const Work gathering = comm.all_gather(data, all);
    comm.all_reduce(all).wait();
  });
}

TEST_CASE("the output of a reduce stays never written away from the root") {
  expect("uninitialized-data 1@B from A", {.ranks = 2}, [](Communicator& comm) {
    const Floats mine(4);
    Array sum = comm.empty<float>({4});  // A
    comm.reduce(mine, sum, 0).wait();
    comm.all_reduce(sum).wait();  // B
  });
}

TEST_CASE("random bytes are no finding, in any type") {
  std::mt19937_64 random(1);
  expect("clean", reducing_any_type(2), [&](Communicator& comm) {
    for (const DType dtype : numeric_types) {
      if (dtype == DType::boolean) continue;
      Array data = comm.empty(dtype, {1 << 17});
      for (std::uint64_t& word : elements<std::uint64_t>(data)) word = random();
      comm.all_reduce(data, ReduceOp::max).wait();
    }
  });
}

TEST_CASE("NaNs and infinities that the program wrote are no finding") {
  const auto special = []<class T>(Communicator& comm, T zero) {
    using Limits = std::numeric_limits<T>;
    for (const T value : {Limits::quiet_NaN(), -Limits::quiet_NaN(), Limits::signaling_NaN(),
                          Limits::infinity(), Limits::max(), zero * Limits::infinity()}) {
      Array data = comm.copy_of(std::vector(5, value));
      comm.all_reduce(data).wait();
    }
  };
  expect("clean", {.ranks = 2}, [&](Communicator& comm) {
    special(comm, 0.0F);
    special(comm, 0.0);
  });
}

TEST_CASE("a buffer filled with any one byte is no finding") {
  expect("clean", reducing_any_type(1), [&](Communicator& comm) {
    for (const DType dtype : numeric_types) {
      for (int fill = 0; fill < (dtype == DType::boolean ? 2 : 256); ++fill) {
        Array data = comm.empty(dtype, {16});
        std::memset(data.buffer().data(), fill, data.buffer().size_bytes());
        comm.all_reduce(data).wait();
      }
    }
  });
}

TEST_CASE("floats that begin like a mark are no finding") {
  expect("clean", {.ranks = 1}, [](Communicator& comm) {
    for (const DType dtype : {DType::float16, DType::bfloat16, DType::float32, DType::float64}) {
      for (const std::uint16_t half : {0x7FFA, 0x7FB5, 0x7FF5}) {
        Array data = comm.empty(dtype, {16});
        std::ranges::fill(elements<std::uint16_t>(data), half);
        comm.all_reduce(data).wait();
      }
    }
  });
}

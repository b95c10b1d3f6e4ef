// Which buffers and calls the plugin takes. A refusal leaves the communicator usable.
#include "nccl/rank.hpp"

using namespace test;

namespace {

using Allocation = std::unique_ptr<std::int32_t, cudaError_t (*)(void*)>;

Allocation on_device(const Ints& values) {
  void* memory = nullptr;
  const std::size_t bytes = values.size() * sizeof values[0];
  cuda(cudaMalloc(&memory, bytes));
  cuda(cudaMemcpy(memory, values.data(), bytes, cudaMemcpyHostToDevice));
  return {static_cast<std::int32_t*>(memory), cudaFree};
}

}  // namespace

TEST_SUITE_BEGIN("buffers");

TEST_CASE("memory from cudaMalloc works as it is, in order with the default stream") {
  Communicator& comm = world();
  const Allocation data = on_device({7, comm.rank() + 1});
  let_last_rank_lag(comm);
  drop(comm.all_reduce({data.get() + 1, 1}));
  Ints result(2);
  cuda(cudaMemcpy(result.data(), data.get(), 2 * sizeof result[0], cudaMemcpyDeviceToHost));
  CHECK(result == Ints{7, triangle(comm)});
}

TEST_CASE("host memory is refused, pinned or not") {
  Communicator& comm = world();
  Ints plain{5};
  Array device = comm.zeros<std::int32_t>({1});
  void* pinned = nullptr;
  cuda(cudaMallocHost(&pinned, sizeof plain[0]));
  expect_error(Status::invalid_argument, {"the input is in host memory", "rank_buffers.cpp"},
               [&] { return comm.all_reduce(plain); });
  expect_error(Status::invalid_argument, {"the output is in host memory"}, [&] {
    return comm.all_reduce(device, {static_cast<std::int32_t*>(pinned), 1});
  });
  cuda(cudaFreeHost(pinned));
  CHECK(plain == Ints{5});
  CHECK(sums_correctly(comm));
}

TEST_CASE("what NCCL lacks is refused in words") {
  Communicator& comm = world();
  Array shorts = comm.zeros<std::int16_t>({2});
  Array ints = comm.zeros<std::int32_t>({2});
  Array flags = comm.zeros<bool>({2});
  expect_error(Status::unsupported, {"16-bit integers"}, [&] { return comm.all_reduce(shorts); });
  expect_error(Status::unsupported, {"bitwise"},
               [&] { return comm.reduce(ints, 0, ReduceOp::bit_or); });
  expect_error(Status::unsupported, {"xor"},
               [&] { return comm.all_reduce(flags, ReduceOp::bit_xor); });
  expect_error(Status::unsupported, {"no tags"}, [&] { return comm.send(ints, 0, {.tag = 3}); });
  expect_error(Status::unsupported, {"in a batch"}, [&] { comm.send(ints, comm.rank()).wait(); });
  CHECK(sums_correctly(comm));
}

TEST_CASE("a send to self and a recv of another size move nothing") {
  Communicator& comm = world();
  const Array sent = comm.copy_of(Ints{1, 2});
  Array received = comm.zeros<std::int32_t>({1});
  rankwise::Batch batch;
  batch.on(comm).send(sent, comm.rank());
  batch.on(comm).recv(received, comm.rank());
  expect_error(Status::mismatch, {"has 8 bytes and its recv 4"}, [&] { batch.submit().wait(); });
  CHECK(received.to_vector<std::int32_t>() == Ints{0});
  CHECK(sums_correctly(comm));
}

TEST_CASE("running out of device memory names the sizes, and leaves no CUDA error behind") {
  Communicator& comm = world();
  expect_error(Status::out_of_memory, {"out of memory", "4398046511104 bytes", "are free"},
               [&] { return comm.empty<float>({std::int64_t{1} << 40}); });
  CHECK(cudaGetLastError() == cudaSuccess);
  CHECK(sums_correctly(comm));
}

TEST_CASE("an array outlives its communicator") {
  std::optional<Array> kept;
  {
    Communicator brief = world().split(0).get();
    kept = brief.copy_of(Ints{4, 2});
  }
  CHECK(kept->to_vector<std::int32_t>() == Ints{4, 2});
}

TEST_SUITE_END();

TEST_SUITE_BEGIN("two devices");

TEST_CASE("memory on another device is refused") {
  std::vector<Communicator> comms = rankwise::open_all({.devices = {0, 1}});
  cuda(cudaSetDevice(1));
  const Allocation foreign = on_device({1});
  expect_error(Status::invalid_argument, {"device 1", "device 0"}, [&] {
    return comms[0].all_reduce({foreign.get(), 1});
  });
}

TEST_CASE("one thread drives and splits both, and keeps its current device") {
  std::vector<Communicator> comms = rankwise::open_all({.devices = {0, 1}});
  cuda(cudaSetDevice(1));
  rankwise::Batch batch;
  const auto first = batch.on(comms[0]).split(0, 1);
  const auto second = batch.on(comms[1]).split(0, 0);
  rankwise::Work splitting = batch.submit();
  std::array reversed{splitting.get(first), splitting.get(second)};
  std::array data{reversed[0].copy_of(Ints{10}), reversed[1].copy_of(Ints{11})};
  for (const int i : {0, 1}) batch.on(reversed[i]).broadcast(data[i], 0);
  batch.submit().wait();
  CHECK(data[0].to_vector<std::int32_t>() == Ints{11});
  int current = -1;
  cuda(cudaGetDevice(&current));
  CHECK(current == 1);
}

TEST_SUITE_END();

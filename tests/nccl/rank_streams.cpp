// Operations take their place on the caller's streams.
#include <random>

#include "nccl/rank.hpp"

using namespace test;

TEST_SUITE_BEGIN("streams");

TEST_CASE("an operation follows what its stream has, and precedes what it gets later") {
  Communicator& comm = world();
  const Stream stream;
  const Array source = comm.copy_of(Ints{comm.rank() + 1, 1});
  Array data = comm.zeros<std::int32_t>({2});
  Array result = comm.zeros<std::int32_t>({2});
  let_last_rank_lag(comm);
  stream.copy(data, source);
  drop(comm.all_reduce(data, ReduceOp::sum, stream.options()));
  stream.copy(result, data);
  stream.synchronize();
  CHECK(result.to_vector<std::int32_t>() == Ints{triangle(comm), comm.size()});
}

TEST_CASE("submitting does not wait for the other ranks") {
  Communicator& comm = world();
  Communicator signals = comm.split(0).get();
  REQUIRE(sums_correctly(signals));
  Array data = comm.copy_of(Ints{1});
  Array token = comm.zeros<std::int32_t>({1});
  // The others submit only once rank 0 has got past its own call.
  rankwise::Work early = comm.rank() == 0 ? comm.all_reduce(data) : rankwise::Work();
  if (comm.rank() == 0 && comm.size() > 1) CHECK_FALSE(early.test());
  signals.all_reduce(token).wait();
  (comm.rank() == 0 ? std::move(early) : comm.all_reduce(data)).wait();
  CHECK(data.to_vector<std::int32_t>() == Ints{comm.size()});
}

TEST_CASE("stream_wait holds another stream until the work is done") {
  Communicator& comm = world();
  const Stream stream;
  Array data = comm.copy_of(Ints{comm.rank() + 1});
  Array result = comm.zeros<std::int32_t>({1});
  let_last_rank_lag(comm);
  const rankwise::Work work = comm.all_reduce(data);
  comm.stream_wait(stream, work);
  stream.copy(result, data);
  comm.synchronize(stream);
  CHECK(result.to_vector<std::int32_t>() == Ints{triangle(comm)});
}

TEST_CASE("hundreds of operations may be pending, and one wait covers them") {
  Communicator& comm = world();
  constexpr int calls = 200;
  Ints values(calls);
  for (int i = 0; i < calls; ++i) values[i] = i + comm.rank();
  Array data = comm.copy_of(values);
  let_last_rank_lag(comm);
  for (int i = 0; i < calls; ++i) drop(comm.all_reduce(data.buffer().slice(i, 1), ReduceOp::max));
  comm.synchronize();
  for (int i = 0; i < calls; ++i) values[i] = i + comm.size() - 1;
  CHECK(data.to_vector<std::int32_t>() == values);
}

TEST_CASE("ranks may interleave a batch's transfers and collectives differently") {
  Communicator& comm = world();
  const int ranks = comm.size();
  const int previous = (comm.rank() + ranks - 1) % ranks;
  const Array parts = comm.copy_of(Ints(ranks, comm.rank()));
  const Array message = comm.copy_of(Ints{100 + comm.rank()});
  Array gathered = comm.zeros<std::int32_t>({ranks});
  Array received = comm.zeros<std::int32_t>({1});
  rankwise::Batch batch;
  if (comm.rank() % 2 == 0) batch.on(comm).all_to_all(parts, gathered);
  batch.on(comm).send(message, (comm.rank() + 1) % ranks);
  batch.on(comm).recv(received, previous);
  if (comm.rank() % 2 == 1) batch.on(comm).all_to_all(parts, gathered);
  batch.submit().wait();
  Ints everyone(ranks);
  for (int rank = 0; rank < ranks; ++rank) everyone[rank] = rank;
  CHECK(gathered.to_vector<std::int32_t>() == everyone);
  CHECK(received.to_vector<std::int32_t>() == Ints{100 + previous});
}

TEST_CASE("a random chain over random streams gives what it would in order") {
  Communicator& comm = world();
  const int ranks = comm.size();
  const std::array<Stream, 3> streams;
  using Row = std::vector<std::uint32_t>;
  for (unsigned seed = 0; seed < 4; ++seed) {
    CAPTURE(seed);
    std::mt19937 program(seed);
    std::mt19937 own_choices(seed * 100 + comm.rank());
    std::vector<Row> model(ranks, Row(ranks));
    for (Row& row : model) std::ranges::generate(row, std::ref(program));
    Array data = comm.copy_of(model[comm.rank()]);
    for (int step = 0; step < 25; ++step) {
      const std::size_t lot = own_choices() % (streams.size() + 1);
      const auto options = lot < streams.size() ? streams[lot].options() : rankwise::CallOptions{};
      const int root = static_cast<int>(program() % ranks);
      const std::vector<Row> before = model;
      if (program() % 2 == 0) {
        drop(comm.all_to_all(data, data, options));
        for (int rank = 0; rank < ranks; ++rank) {
          for (int peer = 0; peer < ranks; ++peer) model[rank][peer] = before[peer][rank];
        }
      } else {
        drop(comm.reduce(data, root, ReduceOp::sum, options));
        for (int peer = 0; peer < ranks; ++peer) {
          if (peer == root) continue;
          std::ranges::transform(model[root], before[peer], model[root].begin(), std::plus<>());
        }
      }
    }
    comm.barrier().wait();
    CHECK(data.to_vector<std::uint32_t>() == model[comm.rank()]);
  }
}

TEST_SUITE_END();

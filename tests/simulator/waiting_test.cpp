// Streams, and what `test` and `wait_any` answer.
#include <array>
#include <set>

#include "simulator/simulating.hpp"

using namespace rankwise;
using namespace std::chrono_literals;
using test::expect;
using test::Floats;

namespace {

// How many times rank 0's `test` says no.
int refusals(std::uint64_t seed) {
  int count = 0;
  expect("clean", {.ranks = 2, .seed = seed}, [&](Communicator& comm) {
    Floats sum{1};
    Work work = comm.all_reduce(sum);
    while (!work.test()) count += comm.rank() == 0 ? 1 : 0;
    CHECK(sum[0] == 2);
  });
  return count;
}

// The order in which rank 0's `wait_any` gives it the messages of three peers.
std::string arrivals(std::uint64_t seed) {
  std::string order;
  expect("clean", {.ranks = 4, .model = sim::Model::gloo, .seed = seed}, [&](Communicator& comm) {
    std::array<char, 3> letters{static_cast<char>('a' + comm.rank())};
    if (comm.rank() > 0) return comm.send({letters.data(), 1}, 0).wait();
    std::array<Work, 3> works;
    for (int i = 0; i < 3; ++i) works[i] = comm.recv({&letters[i], 1}, i + 1);
    for (int i = 0; i < 3; ++i) order += letters[wait_any(works)];
  });
  return order;
}

}  // namespace

TEST_CASE("operations chained on one communicator need no wait between them") {
  for (const sim::Model model : {sim::Model::nccl, sim::Model::gloo, sim::Model::ucx}) {
    expect("clean", {.ranks = 2, .model = model}, [](Communicator& comm) {
      Floats values{1, 2};
      Floats part(1);
      const Work doubling = comm.all_reduce(values);
      const Work scattering = comm.reduce_scatter(values, part);
      comm.all_gather(part, values).wait();
      CHECK(values == Floats{4, 8});
    });
  }
}

TEST_CASE(
    "two communicators are ordered by a shared stream or a stream's wait, and not otherwise") {
  enum class Link { none, shared_stream, stream_wait };
  const auto linked_by = [](Link link) {
    return [link](Communicator& comm) {
      Communicator twin = comm.split(0).get();
      std::array<int, 2> streams{};
      const CallOptions first{.stream = streams.data()};
      const CallOptions second{.stream = &streams[link == Link::shared_stream ? 0 : 1]};
      Floats values{1};
      const Work producer = comm.all_reduce(values, ReduceOp::sum, first);  // A
      if (link == Link::stream_wait) twin.stream_wait(second.stream, producer);
      const Work consumer = twin.all_reduce(values, ReduceOp::sum, second);  // B
      twin.synchronize(second.stream);
      CHECK(values[0] == 4);
    };
  };
  expect("clean", {.ranks = 2}, linked_by(Link::shared_stream));
  expect("clean", {.ranks = 2}, linked_by(Link::stream_wait));
  expect("read-before-wait 0,1@B 0,1@A", {.ranks = 2}, linked_by(Link::none));
}

TEST_CASE("a stream's wait is not the host's") {
  expect("read-before-wait 0,1@B 0,1@A", {.ranks = 2}, [](Communicator& comm) {
    int stream = 0;
    Array data = comm.zeros<float>({1});
    const Work work = comm.all_reduce(data);  // A
    comm.stream_wait(&stream, work);
    const Floats early = data.to_vector<float>();  // B
  });
}

TEST_CASE("an output is hidden until its wait, even if the operation has long ended") {
  expect("clean", {.ranks = 2}, [](Communicator& comm) {
    Communicator twin = comm.split(0).get();
    Floats sum{1};
    Work work = comm.all_reduce(sum);
    twin.barrier().wait();
    CHECK(sum[0] != 2);
    work.wait();
    CHECK(sum[0] == 2);
  });
}

TEST_CASE("the seed decides what test and wait_any answer") {
  std::set<int> counts;
  std::set<std::string> orders;
  for (std::uint64_t seed = 0; seed < 60; ++seed) {
    CHECK(refusals(seed) == refusals(seed));
    CHECK(arrivals(seed) == arrivals(seed));
    counts.insert(refusals(seed));
    orders.insert(arrivals(seed));
  }
  CHECK((counts.contains(0) && counts.size() > 2));
  CHECK(orders == std::set<std::string>{"bcd", "bdc", "cbd", "cdb", "dbc", "dcb"});
}

TEST_CASE("test, wait_for and wait_any do not hang on work that needs the caller to go on") {
  for (std::uint64_t seed = 0; seed < 16; ++seed) {
    expect("clean", {.ranks = 2, .model = sim::Model::gloo, .seed = seed}, [](Communicator& comm) {
      Floats reply(1);
      Floats request(1);
      if (comm.rank() == 1) {
        comm.barrier().wait();
        comm.recv(request, 0).wait();
        return comm.send(reply, 0).wait();
      }
      std::array works{comm.recv(reply, 1), comm.barrier()};
      CHECK_FALSE(works[0].test());
      CHECK_FALSE(works[0].wait_for(1h));
      CHECK(wait_any(works) == 1);
      comm.send(request, 1).wait();
      CHECK(wait_any(works) == 0);
    });
  }
}

TEST_CASE("ranks that poll for each other for ever are inconclusive, with where they poll") {
  const auto report =
      expect("inconclusive", {.ranks = 2, .model = sim::Model::gloo}, [](auto& comm) {
        Floats values(1);
        Work work = comm.recv(values, 1 - comm.rank());  // A
        while (!work.test()) {
        }
      });
  CHECK(test::label_at(report.waiting.at(0).file, report.waiting.at(0).line) == "A");
}

// What may be buffered, and when a report says that a hang depends on it.
#include "simulator/simulating.hpp"

using namespace rankwise;
using sim::Model;
using test::contains;

namespace {

using Bytes = std::vector<char>;
using Program = std::function<void(Communicator&)>;

void connect(Communicator& comm) {
  const Bytes sent(1);
  Bytes received(1);
  test::pass_around(comm, sent, received).wait();
  comm.barrier().wait();
}

// Both ranks send `count` messages before they receive.
Program sending_first(std::size_t bytes, int count = 1) {
  return [=](Communicator& comm) {
    connect(comm);
    const Bytes sent(bytes);
    Bytes received(bytes);
    std::vector<Work> sends(count);
    for (Work& send : sends) send = comm.send(sent, 1 - comm.rank());
    for (Work& send : sends) send.wait();
    for (int i = 0; i < count; ++i) comm.recv(received, 1 - comm.rank()).wait();
  };
}

bool blames_buffering(Model model, const Program& program, int ranks = 2) {
  const sim::Report report = sim::run({.ranks = ranks, .model = model}, program);
  INFO(report);
  REQUIRE(report == sim::Verdict::bug);
  return contains(report.text(), "this hang depends on buffering");
}

bool works_when_buffered(Model model, const Program& program) {
  const sim::Report report = sim::run({.ranks = 2, .model = model, .explore = 100}, program);
  INFO(report);
  REQUIRE(report == FindingKind::deadlock);
  return contains(report.text(), "the program works while its messages fit");
}

// Whether rank 0 can see its sends end, or its broadcast, while rank `late` has yet to take part.
bool can_run_ahead(const sim::Options& options, int late,
                   const std::function<Work(Communicator&, Bytes&)>& call, std::size_t bytes) {
  sim::Options searching = options;
  searching.explore = 10'000;
  searching.strategy = sim::Strategy::exhaustive;
  searching.allow = {"deadlock"};  // of the two communicators on one device
  bool ran_ahead = false;
  const sim::Report report = sim::run(searching, [&](Communicator& comm) {
    Communicator gate = comm.split(0).get();
    connect(comm);
    connect(gate);
    Bytes data(bytes);
    if (comm.rank() == late) gate.barrier().wait();
    Work work = call(comm, data);
    if (comm.rank() == 0 && work.test()) ran_ahead = true;
    if (comm.rank() != late) gate.barrier().wait();
    work.wait();
  });
  INFO(report);
  CHECK(report.exhausted);
  return ran_ahead;
}

Work send_to_1(Communicator& comm, Bytes& data) {
  return comm.rank() == 0 ? comm.send(data, 1) : comm.recv(data, 0);
}

Work broadcast(Communicator& comm, Bytes& data) { return comm.broadcast(data, 0); }

}  // namespace

TEST_CASE("a plain run says that a hang depends on buffering, with the call and its length") {
  const sim::Report report = sim::run({.ranks = 2, .model = Model::ucx}, sending_first(5000));
  INFO(report);
  CHECK(contains(report.text(),
                 "UCX may buffer a short send, and rank 0 then gets past the one at "
                 "tests/search/buffering_test.cpp:"));
  CHECK(contains(report.text(), "of 5000 bytes"));
  CHECK(blames_buffering(Model::nccl, sending_first(4)));
  CHECK(blames_buffering(Model::nccl, sending_first(4, 8)));
  CHECK(blames_buffering(Model::nccl, [](Communicator& comm) {
    connect(comm);
    Bytes data(4);
    Bytes other(4);
    if (comm.rank() == 0) comm.broadcast(data, 0).wait();
    test::pass_around(comm, data, other).wait();
    if (comm.rank() == 1) comm.broadcast(data, 0).wait();
  }));
}

TEST_CASE("a hang that no buffer would get past is not blamed on buffering") {
  CHECK_FALSE(blames_buffering(Model::gloo, sending_first(4)));
  CHECK_FALSE(blames_buffering(Model::nccl, [](Communicator& comm) {  // not connected
    Bytes data(4);
    comm.send(data, 1 - comm.rank()).wait();
    comm.recv(data, 1 - comm.rank()).wait();
  }));
  CHECK_FALSE(blames_buffering(Model::nccl, [](Communicator& comm) {  // more than its slots
    connect(comm);
    const Bytes data(4);
    Batch batch;
    for (int i = 0; i < 9; ++i) batch.on(comm).send(data, 1 - comm.rank());
    batch.submit().wait();
  }));
  for (const Model model : {Model::nccl, Model::ucx}) {
    CHECK_FALSE(blames_buffering(model, [](Communicator& comm) {  // both receive first
      connect(comm);
      Bytes data(5000);
      comm.recv(data, 1 - comm.rank()).wait();
      comm.send(data, 1 - comm.rank()).wait();
    }));
    const auto beside_a_cycle = [](Communicator& comm) {
      connect(comm);
      Bytes data(5000);
      if (comm.rank() == 0) return comm.send(data, 1).wait();
      comm.recv(data, 3 - comm.rank()).wait();
    };
    CHECK_FALSE(blames_buffering(model, beside_a_cycle, 3));
  }
}

TEST_CASE("a search says that the program works when buffered only after running it so") {
  CHECK(works_when_buffered(Model::nccl, sending_first(4)));
  CHECK(works_when_buffered(Model::nccl, sending_first(4, 8)));
  CHECK(works_when_buffered(Model::ucx, sending_first(4)));
  CHECK_FALSE(works_when_buffered(Model::nccl, sending_first(4, 9)));
  CHECK_FALSE(works_when_buffered(Model::ucx, sending_first(1 << 20)));
  CHECK_FALSE(works_when_buffered(Model::nccl, [](Communicator& comm) {
    sending_first(4)(comm);
    Bytes data(4);
    comm.recv(data, 1 - comm.rank()).wait();
  }));
}

TEST_CASE("a send ends without its recv only where the backend has room for it") {
  CHECK(can_run_ahead({.ranks = 2}, 1, send_to_1, 4 << 20));
  CHECK_FALSE(can_run_ahead({.ranks = 2}, 1, send_to_1, (4 << 20) + 1));
  CHECK(can_run_ahead({.ranks = 2, .model = Model::ucx}, 1, send_to_1, 580'080));
  CHECK_FALSE(can_run_ahead({.ranks = 2, .model = Model::ucx}, 1, send_to_1, 580'081));
  CHECK_FALSE(can_run_ahead({.ranks = 2, .model = Model::gloo}, 1, send_to_1, 0));
}

TEST_CASE("a root runs ahead of any rank, except of its own children on Gloo") {
  CHECK(can_run_ahead({.ranks = 2}, 1, broadcast, 4));
  CHECK(can_run_ahead({.ranks = 2, .model = Model::ucx}, 1, broadcast, 4));
  CHECK(can_run_ahead({.ranks = 4, .model = Model::gloo}, 3, broadcast, 4));
  CHECK_FALSE(can_run_ahead({.ranks = 4, .model = Model::gloo}, 2, broadcast, 4));
}

TEST_CASE("a root that runs ahead gets its own output") {
  const sim::Options options{.ranks = 2, .model = Model::ucx, .explore = 50};
  test::expect("clean", options, [](Communicator& comm) {
    Communicator gate = comm.split(0).get();
    const test::Floats input{7};
    test::Floats output{0};
    if (comm.rank() == 0) gate.barrier().wait();
    Work work = comm.broadcast(input, output, 1);
    if (work.test()) CHECK(output[0] == 7);
    if (comm.rank() == 1) gate.barrier().wait();
    work.wait();
    CHECK(output[0] == 7);
  });
}

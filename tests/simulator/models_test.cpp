// One program, and what each modelled backend makes of it.
#include <array>

#include "simulator/simulating.hpp"

using namespace rankwise;
using sim::Model;
using test::contains;
using test::expect;
using test::Floats;

namespace {

using Program = std::function<void(Communicator&)>;

void expect_by_model(const std::array<std::string, 3>& nccl_gloo_ucx, const Program& program,
                     Site site = Site::here()) {
  for (const Model model : {Model::nccl, Model::gloo, Model::ucx}) {
    expect(nccl_gloo_ucx[static_cast<int>(model)], {.ranks = 2, .model = model}, program, site);
  }
}

Program sending_first(std::size_t bytes) {
  return [bytes](Communicator& comm) {
    std::vector<char> message(bytes);
    comm.send(message, 1 - comm.rank()).wait();  // A
    comm.recv(message, 1 - comm.rank()).wait();
  };
}

// With the mismatch waived, what rank 1 gets from a send of {1, 2, 3}: values, or the error.
std::string received_into(std::size_t length, Model model) {
  std::string outcome;
  sim::run({.ranks = 2, .model = model, .allow = {"count-mismatch"}}, [&](Communicator& comm) {
    Floats values = comm.rank() == 0 ? Floats{1, 2, 3} : Floats(length, 9);
    if (comm.rank() == 0) return comm.send(values, 1).wait();
    try {
      comm.recv(values, 0).wait();
      for (const float value : values) outcome += std::to_string(static_cast<int>(value));
    } catch (const Error& error) {
      outcome = error.status() == Status::mismatch ? "fails" : error.what();
    }
  });
  return outcome;
}

}  // namespace

TEST_CASE("a send waits for its recv, except for up to 4096 bytes on UCX") {
  const std::string deadlock = "deadlock 0@A 1@A";
  expect_by_model({deadlock, deadlock, "clean"}, sending_first(0));
  expect_by_model({deadlock, deadlock, "clean"}, sending_first(4096));
  expect_by_model({deadlock, deadlock, deadlock}, sending_first(4097));
}

TEST_CASE("a buffered send that nobody receives is still a finding") {
  expect("unmatched-p2p 0@A 1@?", {.ranks = 2, .model = Model::ucx}, [](Communicator& comm) {
    const Floats values(1);
    if (comm.rank() == 0) comm.send(values, 1).wait();  // A
  });
}

TEST_CASE("only on NCCL does a pending send hold up the recv behind it") {
  expect_by_model({"deadlock 0@A 0@A 1@A 1@A", "clean", "clean"}, [](Communicator& comm) {
    const Floats mine(2000);
    Floats theirs(2000);
    test::pass_around(comm, mine, theirs).wait();         // so that this is no first contact
    Work sending = comm.send(mine, 1 - comm.rank());      // A
    Work receiving = comm.recv(theirs, 1 - comm.rank());  // A
    sending.wait();
    receiving.wait();
  });
}

TEST_CASE("only on NCCL does a group's first collective block the thread that issues it") {
  const auto crossing = [](bool is_warm) -> Program {
    return [is_warm](Communicator& comm) {
      Communicator twin = comm.split(0).get();
      if (is_warm) comm.barrier().wait();
      if (is_warm) twin.barrier().wait();
      Work first = (comm.rank() == 0 ? comm : twin).barrier();  // A
      Work second = (comm.rank() == 0 ? twin : comm).barrier();
      first.wait();
      second.wait();
    };
  };
  expect_by_model({"deadlock 0@A 1@A", "clean", "clean"}, crossing(false));
  expect_by_model({"clean", "clean", "clean"}, crossing(true));
}

TEST_CASE("tags match sends to recvs, except on NCCL, which has none") {
  expect_by_model({"invalid-argument 1@B", "clean", "clean"}, [](Communicator& comm) {
    std::array<Floats, 2> values{Floats{0}, Floats{0}};
    std::array<Work, 2> works;
    for (const std::uint32_t i : {0U, 1U}) {
      if (comm.rank() == 0) {
        values[i][0] = static_cast<float>(i);
        works[i] = comm.send(values[i], 1, {.tag = i});  // A
      } else {
        works[i] = comm.recv(values[1 - i], 0, {.tag = 1 - i});  // B
      }
    }
    for (Work& work : works) work.wait();
    CHECK((values[0][0] == 0 && values[1][0] == 1));
  });
}

TEST_CASE("the reductions that the NCCL plugin refuses are findings on its model") {
  const auto reducing = [](DType dtype, ReduceOp op) -> Program {
    return [=](Communicator& comm) {
      Array data = comm.zeros(dtype, {4});
      comm.all_reduce(data, op).wait();  // A
    };
  };
  const std::array<std::string, 3> not_on_nccl{"invalid-argument 0,1@A", "clean", "clean"};
  expect_by_model(not_on_nccl, reducing(DType::int16, ReduceOp::sum));
  expect_by_model(not_on_nccl, reducing(DType::int32, ReduceOp::bit_or));
  expect_by_model(not_on_nccl, reducing(DType::boolean, ReduceOp::bit_xor));
  expect_by_model({"clean", "clean", "clean"}, reducing(DType::boolean, ReduceOp::bit_or));
}

TEST_CASE("NCCL takes device memory, and the others host memory") {
  const auto stating = [](rw_memory memory) -> Program {
    return [memory](Communicator& comm) {
      Floats values(4);
      rw_buffer raw = Buffer(values).c_buffer();
      raw.memory = memory;
      raw.device = comm.device();
      comm.all_reduce(Buffer(raw)).wait();  // A
    };
  };
  const std::string refused = "device-mismatch 0,1@A";
  expect_by_model({refused, "clean", "clean"}, stating(RW_MEMORY_HOST));
  expect_by_model({"clean", refused, refused}, stating(RW_MEMORY_DEVICE));
}

TEST_CASE("only NCCL has streams") {
  const std::string refused = "invalid-argument 0,1@A";
  expect_by_model({"clean", refused, refused}, [](Communicator& comm) {
    int stream = 0;
    comm.barrier({.stream = &stream}).wait();  // A
  });
}

TEST_CASE("a message that is too long is cut on NCCL and fails elsewhere; a short one fits") {
  CHECK(received_into(2, Model::nccl) == "12");
  CHECK(received_into(2, Model::gloo) == "fails");
  CHECK(received_into(2, Model::ucx) == "fails");
  for (const Model model : {Model::nccl, Model::gloo, Model::ucx}) {
    CHECK(received_into(4, model) == "1239");
  }
}

TEST_CASE("a finding says what the modelled backend would do") {
  const auto text_on = [](Model model) {
    return sim::run({.ranks = 2, .model = model},
                    [](Communicator& comm) {
                      Floats values(1 + comm.rank());
                      comm.all_reduce(values).wait();
                    })
        .text();
  };
  CHECK(contains(text_on(Model::nccl), "NCCL does not check this, and would hang"));
  CHECK(contains(text_on(Model::gloo), "Gloo does not check this, and would abort"));
  CHECK(contains(text_on(Model::ucx), "UCX does not check this, and would fail"));
}

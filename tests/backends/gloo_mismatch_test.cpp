#include <array>
#include <nlohmann/json.hpp>

#include "gloo_job.hpp"
#include "rankwise/sim.hpp"

namespace {

using namespace rankwise;

constexpr int ranks = 3;

struct Buffers {
  std::array<float, 6> input{1, 2, 3, 4, 5, 6};
  std::array<float, 6> output{7, 7, 7, 7, 7, 7};
  std::array<std::int32_t, 6> integers{8, 8, 8, 8, 8, 8};

  bool operator==(const Buffers&) const = default;

  ConstBuffer in(std::uint64_t count) const { return {input.data(), count}; }
  Buffer out(std::uint64_t count) { return {output.data(), count}; }
};

using Program = std::function<void(Communicator&, Buffers&)>;

/// Runs a faulty program on Gloo and on the simulator. The first `involved` ranks take part in it.
void check_mismatch(FindingKind kind, const Program& program, int involved = ranks) {
  std::array<std::optional<Error>, ranks> errors;
  test::GlooJob(ranks).run([&](Communicator& comm) {
    Buffers buffers;
    errors[comm.rank()] = test::error_of([&] { program(comm, buffers); });
    CHECK(buffers == Buffers());
    test::check_usable(comm);
  });

  const sim::Report report =
      sim::run({.ranks = ranks, .model = sim::Model::gloo}, [&](Communicator& comm) {
        Buffers buffers;
        program(comm, buffers);
      });
  REQUIRE(report == kind);
  const auto simulated = nlohmann::json::parse(report.json()).at("findings").at(0);

  for (int rank = 0; rank < ranks; ++rank) {
    CAPTURE(rank);
    REQUIRE(errors[rank].has_value() == (rank < involved));
    if (!errors[rank]) continue;
    CHECK(errors[rank]->status() == Status::mismatch);
    const auto real = nlohmann::json::parse(errors[rank]->finding_json());
    for (const char* field : {"kind", "message", "calls", "help"}) {
      CHECK(real.at(field).dump() == simulated.at(field).dump());
    }
  }
}

Program transfer(std::uint64_t sent, std::uint64_t received) {
  return [=](Communicator& comm, Buffers& buffers) {
    if (comm.rank() == 0) comm.send(buffers.in(sent), 1).wait();
    if (comm.rank() == 1) comm.recv(buffers.out(received), 0).wait();
  };
}

}  // namespace

TEST_CASE("different operations are the simulator's finding on every rank") {
  check_mismatch(FindingKind::op_mismatch, [](Communicator& comm, Buffers& buffers) {
    (comm.rank() == 1 ? comm.broadcast(buffers.output, 0) : comm.all_reduce(buffers.output)).wait();
  });
}

TEST_CASE("different roots are the simulator's finding on every rank") {
  check_mismatch(FindingKind::root_mismatch, [](Communicator& comm, Buffers& buffers) {
    comm.broadcast(buffers.input, buffers.output, comm.rank() / 2).wait();
  });
}

TEST_CASE("different counts are the simulator's finding on every rank") {
  for (const std::uint64_t odd_count : {0, 2, 6}) {
    check_mismatch(FindingKind::count_mismatch, [=](Communicator& comm, Buffers& buffers) {
      comm.all_reduce(buffers.out(comm.rank() == 2 ? odd_count : 4)).wait();
    });
  }
}

TEST_CASE("different types are the simulator's finding on every rank") {
  check_mismatch(FindingKind::dtype_mismatch, [](Communicator& comm, Buffers& buffers) {
    comm.broadcast(comm.rank() == 0 ? Buffer(buffers.integers) : buffers.out(6), 0).wait();
  });
}

TEST_CASE("different shapes are the simulator's finding on every rank") {
  check_mismatch(FindingKind::shape_mismatch, [](Communicator& comm, Buffers& buffers) {
    const std::int64_t rows = comm.rank() == 1 ? 3 : 2;
    comm.all_reduce(buffers.out(6).shaped({rows, 6 / rows})).wait();
  });
}

TEST_CASE("different reductions are the simulator's finding on every rank") {
  check_mismatch(FindingKind::reduce_op_mismatch, [](Communicator& comm, Buffers& buffers) {
    comm.all_reduce(buffers.output, comm.rank() == 0 ? ReduceOp::avg : ReduceOp::sum).wait();
  });
}

TEST_CASE("different labels are the simulator's finding on every rank") {
  check_mismatch(FindingKind::label_mismatch, [](Communicator& comm, Buffers& buffers) {
    const char* label = comm.rank() == 2 ? "loss" : "gradients";
    comm.all_reduce(buffers.output, ReduceOp::sum, {.label = label}).wait();
  });
}

TEST_CASE("different members of a subgroup are the simulator's finding on every rank") {
  check_mismatch(FindingKind::group_mismatch, [](Communicator& comm, Buffers& /*buffers*/) {
    const Communicator child = comm.subgroup({0, comm.rank() == 2 ? 2 : 1}).get();
  });
}

TEST_CASE("all_to_all_v counts that do not pair up are the simulator's finding on every rank") {
  check_mismatch(FindingKind::count_mismatch, [](Communicator& comm, Buffers& buffers) {
    const std::uint64_t to_last = comm.rank() == 0 ? 2 : 1;
    comm.all_to_all_v(buffers.in(2 + to_last), {1, 1, to_last}, buffers.out(3), {1, 1, 1}).wait();
  });
}

TEST_CASE("a send longer than its recv is the simulator's finding on both ranks") {
  check_mismatch(FindingKind::count_mismatch, transfer(6, 2), 2);
}

TEST_CASE("a send shorter than its recv is the simulator's finding on both ranks") {
  check_mismatch(FindingKind::count_mismatch, transfer(2, 6), 2);
}

// Each kind of finding, with its ranks and lines. Never-written memory has a file of its own.
#include <array>
#include <stdexcept>

#include "simulator/simulating.hpp"

using namespace rankwise;
using test::contains;
using test::expect;
using test::Floats;

TEST_CASE("two ranks that both receive first are a deadlock, and those behind them only noted") {
  const sim::Report report = expect("deadlock 0@A 1@A", {.ranks = 3}, [](Communicator& comm) {
    Floats values(4);
    if (comm.rank() < 2) comm.recv(values, 1 - comm.rank()).wait();  // A
    comm.barrier().wait();
  });
  CHECK(contains(report.text(), "also blocked: rank 2"));
}

TEST_CASE("two groups entered in opposite orders are a deadlock") {
  expect("deadlock 0@A 1@B", {.ranks = 2}, [](Communicator& comm) {
    Communicator twin = comm.split(0).get();
    if (comm.rank() == 0) comm.barrier().wait();  // A
    twin.barrier().wait();                        // B
    if (comm.rank() == 1) comm.barrier().wait();
  });
}

TEST_CASE("a thread that drives two ranks call by call waits for itself, unless it batches them") {
  const sim::Report report = sim::run_processes({.devices = {2}}, [](std::span<Communicator> own) {
    for (Communicator& comm : own) comm.barrier().wait();  // A
  });
  CHECK(test::outline(report) == "deadlock 0@A");
  CHECK(contains(report.text(), "in one Batch"));

  CHECK(sim::run_processes({.devices = {2, 1}}, [](std::span<Communicator> own) {
          CHECK(own.size() == (own[0].rank() == 0 ? 2 : 1));
          Batch batch;
          for (Communicator& comm : own) batch.on(comm).barrier();
          batch.submit().wait();
        }) == sim::Verdict::clean);
}

TEST_CASE("a rank whose loop is shorter is missing, and is shown at its last call") {
  const auto report = expect("missing-rank 0,1@A 2@A", {.ranks = 3}, [](Communicator& comm) {
    for (int step = comm.rank() == 2 ? 1 : 0; step < 3; ++step) comm.barrier().wait();  // A
  });
  CHECK(contains(report.text(), "rank 2 never reaches barrier #3"));
}

TEST_CASE("a rank that has closed a group is missing from it, although it lives") {
  expect("missing-rank 0@A 1@B", {.ranks = 2}, [](Communicator& comm) {
    Communicator group = comm.split(0).get();
    if (comm.rank() == 1) group = {};
    if (group) group.barrier().wait();  // A
    comm.barrier().wait();              // B
  });
}

TEST_CASE("an exception is shown ahead of the hang that it causes") {
  const auto program = [](Communicator& comm) {
    comm.barrier().wait();  // A
    if (comm.rank() == 1) throw std::runtime_error("out of cheese");
    comm.barrier().wait();  // B
  };
  const auto report = expect("rank-failed 1@A; missing-rank 0,2@B 1@A", {.ranks = 3}, program);
  CHECK(contains(report.findings.at(0).message, "out of cheese"));
}

TEST_CASE("different operations are a mismatch, shown with the calls that all agreed on") {
  const auto report = expect("op-mismatch 0@B 1,2@C", {.ranks = 3}, [](Communicator& comm) {
    Floats values(2);
    comm.broadcast(values, 0).wait();             // A
    if (comm.rank() == 0) comm.barrier().wait();  // B
    comm.all_reduce(values).wait();               // C
  });
  const Finding::Call& agreed = report.findings.at(0).agreed.at(0);
  CHECK(test::label_at(agreed.file, agreed.line) == "A");
}

TEST_CASE("of several differences, the kind is the first of root, count, dtype, shape, op, label") {
  const std::array kinds{"root", "count", "dtype", "shape", "reduce-op", "label"};
  for (int first = 0; first < std::ssize(kinds); ++first) {
    const std::string kind = kinds[first];
    expect(kind + "-mismatch 0,2@A 1@A", {.ranks = 3}, [&](Communicator& comm) {
      const auto differs = [&](int field) { return comm.rank() == 1 && field >= first; };
      const int root = differs(0) ? 1 : 0;
      const std::int64_t scale = differs(1) ? 2 : 1;
      const DType dtype = differs(2) ? DType::int32 : DType::float32;
      const std::int64_t rows = differs(3) ? 3 : 2;
      const ReduceOp op = differs(4) ? ReduceOp::max : ReduceOp::sum;
      Array data = comm.zeros(dtype, {rows, scale * 6 / rows});
      comm.reduce(data, root, op, {.label = differs(5) ? "loss" : "count"}).wait();  // A
    });
  }
}

TEST_CASE("of two mismatches in a group the earlier is shown, even if a rank comes late to it") {
  expect("count-mismatch 0,2@A 1@A", {.ranks = 3, .model = sim::Model::gloo},
         [](Communicator& comm) {
           Communicator late = comm.subgroup({2}).get();
           for (int step = 0; late && step < 10; ++step) late.barrier().wait();
           Floats first(comm.rank() == 1 ? 2 : 1);
           Floats second = first;
           Work work = comm.all_reduce(first);         // A
           if (!late) comm.all_reduce(second).wait();  // B
           work.wait();
         });
}

TEST_CASE("a flat buffer agrees with any shape, and no label with any label") {
  expect("clean", {.ranks = 2}, [](Communicator& comm) {
    Array data = comm.rank() == 0 ? comm.zeros<float>({2, 3}) : comm.zeros<float>({6});
    comm.all_reduce(data, ReduceOp::sum, {.label = comm.rank() == 0 ? "loss" : nullptr}).wait();
  });
}

TEST_CASE("a shape agrees with itself unsqueezed") {
  expect("clean", {.ranks = 2}, [](Communicator& comm) {
    Array data = comm.rank() == 0 ? comm.zeros<float>({2, 3}) : comm.zeros<float>({1, 2, 1, 3});
    comm.all_reduce(data).wait();
  });
}

TEST_CASE("two opaque types of one size differ by their names") {
  struct Point {
    float x, y;
  };
  struct Size {
    float width, height;
  };
  const auto report = expect("dtype-mismatch 0@A 1@B", {.ranks = 2}, [](Communicator& comm) {
    std::array<Point, 1> points{};
    std::array<Size, 1> sizes{};
    if (comm.rank() == 0) comm.send(points, 1).wait();  // A
    if (comm.rank() == 1) comm.recv(sizes, 0).wait();   // B
  });
  CHECK(contains(report.text(), "Point (8 bytes)"));
}

TEST_CASE("uneven counts that do not pair up name the pair") {
  const auto report = expect("count-mismatch 0,1@A", {.ranks = 2}, [](Communicator& comm) {
    Floats input(3);
    Floats output(3);
    comm.all_to_all_v(input, {1, 2}, output, {1, 2}).wait();  // A
  });
  CHECK(contains(report.text(), "rank 0 has 2 elements for rank 1, which expects 1"));
}

TEST_CASE("a mismatch in a smaller group names ranks of the job, and the group by its label") {
  const auto report = expect("count-mismatch 1@A 3@A", {.ranks = 4}, [](Communicator& comm) {
    Communicator half = comm.split(comm.rank() % 2, 0, {.label = "data"}).get();
    Floats values(comm.rank() == 3 ? 2 : 1);
    half.all_reduce(values).wait();  // A
  });
  CHECK(contains(report.text(), "group \"data, color 1\""));
}

TEST_CASE("a mismatch inside a helper names the helper") {
  const auto report = expect("dtype-mismatch 0@A 1@A", {.ranks = 2}, [](Communicator& comm) {
    const Array mine = comm.zeros(comm.rank() == 0 ? DType::int32 : DType::float32, {2});
    const Array all = comm.all_gather_v(mine).get();  // A
  });
  CHECK(report.findings.at(0).calls.at(0).op == "all_gather_v");
}

TEST_CASE("ranks that each list only their own pair disagree on the group") {
  expect("group-mismatch 0,1@A 2,3@A", {.ranks = 4}, [](Communicator& comm) {
    const int first = comm.rank() / 2 * 2;
    const Communicator pair = comm.subgroup({first, first + 1}).get();  // A
  });
}

TEST_CASE("an array of another rank's device is a device mismatch") {
  const sim::Report report = sim::run_processes({.devices = {2}}, [](std::span<Communicator> own) {
    Array data = own[0].zeros<float>({4});
    own[1].all_reduce(data).wait();  // A
  });
  CHECK(test::outline(report) == "device-mismatch 1@A");
}

TEST_CASE("a send to a rank that has ended is unmatched") {
  expect("unmatched-p2p 0@B 1@A", {.ranks = 2}, [](Communicator& comm) {
    Floats values(4);
    comm.barrier().wait();                              // A
    if (comm.rank() == 0) comm.send(values, 1).wait();  // B
  });
}

TEST_CASE("work still pending when its communicator closes was never waited for") {
  std::array<Floats, 2> values{Floats(4), Floats(4)};
  expect("never-waited 1@A", {.ranks = 2}, [&](Communicator& comm) {
    Work work = comm.all_reduce(values[comm.rank()]);  // A
    if (comm.rank() == 0) work.wait();
  });
}

TEST_CASE("an output that is copied before its wait is read too early") {
  expect("read-before-wait 0,1@B 0,1@A", {.ranks = 2}, [](Communicator& comm) {
    Array data = comm.zeros<float>({4});
    Work work = comm.all_reduce(data);             // A
    const Floats early = data.to_vector<float>();  // B
    work.wait();
  });
}

TEST_CASE("a plain read before the wait is found once its value reaches another call") {
  expect("read-before-wait 0,1@B 0,1@A", {.ranks = 2}, [](Communicator& comm) {
    Floats sums(4, 1);
    Work work = comm.all_reduce(sums);  // A
    Floats halves{sums[0] / 2};
    work.wait();
    comm.all_reduce(halves).wait();  // B
  });
}

TEST_CASE("a buffer that is changed or freed before its wait is written in flight") {
  expect("write-in-flight 0@A", {.ranks = 2}, [](Communicator& comm) {
    Floats values(4);
    Work work = comm.rank() == 0 ? comm.send(values, 1) : comm.recv(values, 0);  // A
    if (comm.rank() == 0) values[3] = 1;
    work.wait();
  });
  expect("write-in-flight 0,1@A", {.ranks = 2}, [](Communicator& comm) {
    Floats sums(4);
    Work work = comm.all_reduce(sums);  // A
    sums[0] += 1;
    work.wait();
  });
  const auto report = expect("write-in-flight 0,1@A", {.ranks = 2}, [](Communicator& comm) {
    Array data = comm.zeros<float>({4});
    Work work = comm.all_reduce(data);  // A
    data = comm.zeros<float>({4});
    work.wait();
  });
  CHECK(contains(report.text(), "was freed"));
}

TEST_CASE("buffers overlap within a call, or within a batch") {
  expect("overlapping-buffers 0,1@A", {.ranks = 2}, [](Communicator& comm) {
    Floats values(4);
    comm.all_reduce({values.data(), 3}, {values.data() + 1, 3}).wait();  // A
  });
  expect("overlapping-buffers 0,1@B 0,1@A", {.ranks = 2}, [](Communicator& comm) {
    Floats values(4);
    Batch batch;
    batch.on(comm).send(values, 1 - comm.rank());  // A
    batch.on(comm).recv(values, 1 - comm.rank());  // B
    batch.submit().wait();
  });
}

TEST_CASE("a refused argument is a finding, even if the program would catch it") {
  expect("invalid-argument 1@A", {.ranks = 2}, [](Communicator& comm) {
    Floats values(4);
    if (comm.rank() == 1) CHECK_THROWS_AS(comm.send(values, 2).wait(), Error);  // A
  });
}

TEST_CASE("a view that runs past the end of its array is refused") {
  const auto report = expect("invalid-argument 0@A", {.ranks = 1}, [](Communicator& comm) {
    Array data = comm.zeros<float>({4});
    comm.all_reduce({data.buffer().data(), 4, DType::float64}).wait();  // A
  });
  CHECK(contains(report.text(), "16 bytes past the end"));
}

TEST_CASE("a thousand ranks that agree are folded into one row") {
  const sim::Report report = sim::run({.ranks = 1000}, [](Communicator& comm) {
    Floats values(comm.rank() == 700 ? 1 : 2);
    comm.all_reduce(values).wait();
  });
  REQUIRE(report == FindingKind::count_mismatch);
  CHECK(report.findings.at(0).calls.size() == 2);
  CHECK(contains(report.text(), "ranks 0-699, 701-999"));
}

TEST_CASE("every kind has a page in the manual, which docs/findings.md links to") {
  const std::string index = test::read_file(test::source("docs/findings.md"));
  for (const std::string_view kind : detail::finding_kind_names) {
    const std::string page = "findings/" + std::string(kind) + ".md";
    INFO(page);
    CHECK(contains(index, "(" + page + ")"));
    CHECK(contains(test::read_file(test::source("docs/" + page)), "```python\n"));
  }
}

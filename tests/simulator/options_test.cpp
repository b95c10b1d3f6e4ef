// The options of a run, its report, and how the fiber host ends.
#include <memory>

#include "simulator/simulating.hpp"

using namespace rankwise;
using test::contains;
using test::expect;
using test::Floats;

namespace {

constexpr int first_mistake_line = __LINE__ + 4;

void two_mistakes(Communicator& comm) {
  Floats values(6);
  comm.all_reduce(values, comm.rank() == 0 ? ReduceOp::min : ReduceOp::max).wait();  // A
  const int rows = comm.rank() == 0 ? 2 : 3;
  for (int step = 0; step < 5; ++step) {
    comm.broadcast(Buffer(values).shaped({rows, 6 / rows}), 0).wait();  // B
  }
}

void uneven_sum(Communicator& comm) {
  Floats values(1 + comm.rank());
  comm.all_reduce(values).wait();  // A
}

std::string refusal_of(const sim::Options& options) {
  try {
    return test::outline(sim::run(options, [](Communicator&) {}));
  } catch (const Error& error) {
    return error.what();
  }
}

}  // namespace

TEST_CASE("a run stops at its first error, or with keep_going lists each cause once") {
  expect("reduce-op-mismatch 0@A 1@A", {.ranks = 2}, two_mistakes);
  expect("reduce-op-mismatch 0@A 1@A; shape-mismatch 0@B 1@B", {.ranks = 2, .keep_going = true},
         two_mistakes);
}

TEST_CASE("with keep_going, a mismatch leads on to the hang that it would be") {
  expect("count-mismatch 0@A 1@A; deadlock 0@A 1@A", {.ranks = 2, .keep_going = true}, uneven_sum);
}

TEST_CASE("a finding is waived by its kind, or by its kind at one line") {
  const auto at = [](const std::string& file, int line) {
    return "reduce-op-mismatch@" + file + ":" + std::to_string(line);
  };
  const auto first_with = [](const std::string& waiver) {
    return sim::run({.ranks = 2, .allow = {waiver}}, two_mistakes).findings.at(0).kind;
  };
  CHECK(first_with("reduce-op-mismatch") == FindingKind::shape_mismatch);
  CHECK(first_with(at("options_test.cpp", first_mistake_line)) == FindingKind::shape_mismatch);
  CHECK(first_with(at("test.cpp", first_mistake_line)) == FindingKind::reduce_op_mismatch);
  CHECK(first_with(at("options_test.cpp", 1)) == FindingKind::reduce_op_mismatch);

  const sim::Options all{.ranks = 2, .allow = {"reduce-op-mismatch", "shape-mismatch", "deadlock"}};
  const std::string text = expect("clean", all, two_mistakes).text();
  CHECK(contains(text, "findings were waived by shape-mismatch"));
  CHECK(contains(text, "nothing matched the waiver deadlock"));
}

TEST_CASE("a hang that is waived is inconclusive, and never clean") {
  expect("inconclusive", {.ranks = 2, .allow = {"count-mismatch", "deadlock"}}, uneven_sum);
}

TEST_CASE("stop_after ends an endless job as clean, unless a mistake lies within it") {
  const auto endless = [](Communicator& comm) {
    for (int step = 1;; ++step) {
      Floats values(step == 11 ? 1 + comm.rank() : 1);
      comm.all_reduce(values).wait();  // A
    }
  };
  const sim::Report report = expect("clean", {.ranks = 2, .stop_after = 10}, endless);
  CHECK(report.stopped_early);
  CHECK(report.operations == 10);
  expect("count-mismatch 0@A 1@A", {.ranks = 2, .stop_after = 11}, endless);
}

TEST_CASE("a run that is stopped unwinds every rank's stack") {
  const auto held = std::make_shared<int>();
  const sim::Report report = sim::run({.ranks = 3}, [&](Communicator& comm) {
    const std::vector copies{held};
    uneven_sum(comm);
  });
  CHECK(report == FindingKind::count_mismatch);
  CHECK(held.use_count() == 1);
}

TEST_CASE("once a run has stopped, every call of a rank that retries fails") {
  expect("count-mismatch 0@A 1@A", {.ranks = 2}, [](Communicator& comm) {
    for (int attempt = 0; attempt < 100; ++attempt) CHECK_THROWS_AS(uneven_sum(comm), Error);
  });
}

TEST_CASE("the job has 4 ranks by default, or one for each device") {
  std::vector<int> devices;
  const auto note_device = [&](Communicator& comm) {
    devices.resize(comm.size());
    devices[comm.rank()] = comm.device();
  };
  CHECK(sim::run({}, note_device).ranks == 4);
  CHECK(sim::run({.devices = {3, 1, 2}}, note_device).ranks == 6);
  CHECK(devices == std::vector{0, 1, 2, 0, 0, 1});
}

TEST_CASE("bad options are refused before any rank starts") {
  CHECK(contains(refusal_of({.ranks = -1}), "-1"));
  CHECK(contains(refusal_of({.devices = {2, 0}}), "device"));
  CHECK(contains(refusal_of({.ranks = 3, .devices = {2}}), "device"));
  CHECK(contains(refusal_of({.allow = {"hang"}}), "no kind of finding"));
  CHECK(contains(refusal_of({.allow = {"deadlock@main.cpp"}}), "KIND@FILE:LINE"));
  CHECK(contains(refusal_of({.stack_bytes = 100}), "stack_bytes"));
}

TEST_CASE("a communicator that is taken out of its run is refused, and an array can be read") {
  Communicator escaped;
  std::vector<Array> results;
  expect("clean", {.ranks = 1}, [&](Communicator& comm) {
    escaped = comm.split(0).get();
    results.push_back(comm.copy_of(Floats{7}));
  });
  CHECK_THROWS_AS(escaped.barrier().wait(), Error);
  CHECK(results.at(0).to_vector<float>() == Floats{7});
}

TEST_CASE("a report says how to see it again") {
  const sim::Report report =
      sim::run({.ranks = 2, .model = sim::Model::ucx, .seed = 7}, uneven_sum);
  CHECK(report.text().ends_with(
      "replay: sim::run({.ranks = 2, .model = sim::Model::ucx, .seed = 7}, ...)\n"));
}

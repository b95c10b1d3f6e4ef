// Starts jobs on the NCCL plugin: over the stand-in, or with TEST_GPUS set on that many real GPUs.
#include <doctest/doctest.h>

#include <cstdlib>
#include <list>

#include "examples/examples.hpp"

namespace {

using test::Environment;
using test::Outcome;
using Words = std::vector<std::string>;

int real_gpus() noexcept {
  const char* count = std::getenv("TEST_GPUS");
  return count == nullptr ? 0 : static_cast<int>(std::strtol(count, nullptr, 10));
}

bool on_standin() noexcept { return real_gpus() == 0; }

Words operator+(Words words, const Words& more) {
  words.insert(words.end(), more.begin(), more.end());
  return words;
}

Words launcher() {
  const Words words{test::built("bin/rankwise"), "run", "--backend", "nccl"};
  return on_standin() ? words + Words{"--standin"} : words;
}

Words job(int ranks) { return launcher() + Words{"-n", std::to_string(ranks)}; }

Environment with_room_for(int ranks, Environment environment = {}) {
  if (!on_standin() && ranks > real_gpus())
    environment.emplace_back("RANKWISE_NCCL_SHARE_GPU", "1");
  return environment;
}

Words rank_program(const std::string& filter) {
  return {test::built("bin/tests/nccl_rank"), "--no-colors", filter};
}

void check_passed(const Outcome& outcome, int ranks) {
  INFO(outcome);
  CHECK(outcome.status == 0);
  CHECK(test::lines_saying(outcome, "Status: SUCCESS!") == ranks);
  CHECK_FALSE(outcome.says("test cases: 0 "));
  CHECK_FALSE(outcome.says("NCCL has not let go"));
}

void check_suites(const std::string& suites, int ranks, const Environment& environment = {}) {
  CAPTURE(ranks);
  check_passed(test::run(job(ranks) + rank_program("--test-suite=" + suites),
                         with_room_for(ranks, environment)),
               ranks);
}

/// A job of two ranks that runs one case of rank_failures.cpp.
struct FailingJob {
  explicit FailingJob(const std::string& name, const Words& wrapper = {})
      : command(job(2) + wrapper + rank_program("--test-case=" + name),
                with_room_for(2, {{"TEST_FOLDER", folder.path()}})) {}

  test::TempDir folder;
  test::Command command;
};

}  // namespace

TEST_CASE("streams order operations, and buffers are vetted") {
  for (const int ranks : {1, 3}) check_suites("streams,buffers", ranks);
}

TEST_CASE("streams order operations on blocking communicators too") {
  check_suites("streams", 2, {{"NCCL_COMM_BLOCKING", "1"}});
}

TEST_CASE("operations can be captured in a graph") {
  for (const int ranks : {1, 2}) check_suites("graphs", ranks);
}

TEST_CASE("one thread drives two devices (skipped with a single real GPU)" *
          doctest::skip(real_gpus() == 1)) {
  check_passed(
      test::run(launcher() + Words{"--devices", "2"} + rank_program("--test-suite=two devices")),
      1);
}

TEST_CASE("timeouts, aborts and closing end pending work") {
  std::list<FailingJob> jobs;  // at once, as they mostly sleep
  for (const char* name :
       {"a wait times out", "a first contact times out", "a program that waits in CUDA*",
        "an abort ends a wait", "an abort ends a first contact", "closing aborts what is pending",
        "connecting times out*"}) {
    jobs.emplace_back(name);
  }
  for (FailingJob& each : jobs) check_passed(each.command.finish(), 2);
}

TEST_CASE("a killed peer fails the survivor") {
  const Words hiding_the_death{"/bin/sh", "-c", R"("$0" "$@" || [ "$RANK" = 1 ])"};
  check_passed(FailingJob("a killed peer*", hiding_the_death).command.finish(), 1);
}

TEST_CASE("opening fails on a device that is absent or taken") {
  check_passed(test::run(job(1) + rank_program("--test-case=a device out of range*")), 1);
  check_passed(test::run(job(2) + rank_program("--test-case=two ranks on one GPU*")), 2);
}

TEST_CASE("every example passes") {
  for (const std::string& name : test::all_examples()) {
    const Outcome outcome = test::run(job(4) + Words{test::example(name)}, with_room_for(4));
    INFO(name, ": ", outcome);
    CHECK(outcome.status == 0);
    CHECK(test::lines_saying(outcome, "ok on 4 ranks") == 4);
  }
}

TEST_SUITE_BEGIN("what only the stand-in can pretend" * doctest::skip(!on_standin()));

TEST_CASE("nodes of 4, 1, 1, 1 and 1 devices make 8 ranks") {
  const Outcome outcome =
      test::run(launcher() + Words{"--devices", "4,1,1,1,1", test::example("multi_device")});
  INFO(outcome);
  CHECK(outcome.status == 0);
  CHECK(test::lines_saying(outcome, "ok on 8 ranks") == 5);
}

TEST_CASE("a failed init is an error on every rank, with NCCL's last error") {
  const Words outliving_the_others{"/bin/sh", "-c", R"("$0" "$@" || echo "exit status $?")"};
  const Outcome outcome =
      test::run(job(3) + outliving_the_others + Words{test::example("global_loss")},
                {{"RANKWISE_STANDIN_FAIL_INIT", "1"}});
  INFO(outcome);
  CHECK(test::lines_saying(outcome, "NCCL failed while connecting") == 3);
  CHECK(test::lines_saying(outcome, "exit status") == 3);
  CHECK(outcome.says("its last error was"));
  CHECK(outcome.says("RANKWISE_STANDIN_FAIL_INIT"));
}

TEST_CASE("--standin chooses the nccl plugin, which names an NCCL that is too old") {
  const Outcome outcome =
      test::rankwise_command({"run", "--standin", "-n", "2", test::example("global_loss")},
                             {{"RANKWISE_STANDIN_NCCL_VERSION", "2.12.12"}});
  INFO(outcome);
  CHECK(outcome.status != 0);
  CHECK(outcome.says("NCCL 2.12.12 is too old"));
}

TEST_SUITE_END();

TEST_CASE("the simulator says that it does not see a Rankwise program's own CUDA calls") {
  const std::string note = "own CUDA calls are not simulated";
  const std::string with_cuda = test::built("bin/tests/nccl_rank");
  CHECK(test::rankwise_command({"sim", "-n", "1", with_cuda, "--count"}).says(note));
  CHECK_FALSE(test::rankwise_command({"sim", "-n", "2", test::example("global_loss")}).says(note));
}

TEST_CASE("with no GPU to see, `info` says so and lists the other backends") {
  const Outcome outcome = test::rankwise_command({"info"}, {{"CUDA_VISIBLE_DEVICES", "-1"}});
  INFO(outcome);
  CHECK(outcome.status == 0);
  CHECK((outcome.says("no NVIDIA driver is installed") || outcome.says("there is no GPU")));
  CHECK(outcome.says("librankwise-sim.so"));
}

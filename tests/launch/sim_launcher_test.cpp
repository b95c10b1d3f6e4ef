// `rankwise sim` around a launcher of the program's own, here a shell.
#include <doctest/doctest.h>

#include "launching.hpp"

using namespace test;

namespace {

// In `script`, `rank N STEP...` starts a rank of a job of two, in the background.
Outcome simulate(const std::string& script) {
  const std::string rank =
      "program=$1; rank() { n=$1; shift; RANK=$n WORLD_SIZE=2 \"$program\" \"$@\" & }; ";
  return run_within(
      "cd '" + source("") + "' && exec \"$@\"",
      Words{built("bin/rankwise"), "sim"} + shell(rank + script) + Words{"sh"} + scripted({}));
}

}  // namespace

TEST_CASE("a launcher runs one job after another") {
  const Outcome outcome =
      simulate("for job in 1 2; do rank 0 open sum; rank 1 open sum; wait; done");
  INFO(outcome);
  CHECK(outcome.status == 0);
  CHECK(outcome.says("rank 1 of 2: sum 3"));
  CHECK(outcome.says("clean: 2 ranks"));
}

TEST_CASE(
    "the end of a launcher's child is seen, and the ranks that it then kills are no findings") {
  const auto failing_by = [](const std::string& step) {
    return simulate("rank 0 open sum; other=$!; rank 1 open " + step + "; wait $!; kill $other");
  };
  for (const auto& [step, cause] : {std::pair("exit=3", "the process exited with status 3"),
                                    std::pair("crash", "the process was killed by SIGABRT"),
                                    std::pair("fly", "uncaught exception: unknown step fly")}) {
    const Outcome outcome = failing_by(step);
    INFO(outcome);
    CHECK(outcome.status == 1);
    CHECK(outcome.says(std::string("error[rank-failed]: rank 1 failed: ") + cause));
    CHECK(outcome.says("error[missing-rank]: rank 1 never reaches all_reduce #1"));
    CHECK(outcome.says("| comm.all_reduce(sum).wait();"));
    CHECK(outcome.says("bug: 2 errors"));
  }
}

TEST_CASE("a rank that its launcher starts late is not missing, and one that it never starts is") {
  CHECK(simulate("rank 0 open sum; sleep 2; rank 1 open sum; wait").status == 0);
  const Outcome outcome = simulate("rank 0 open sum; wait");
  INFO(outcome);
  CHECK(outcome.says("error[missing-rank]: rank 1 never joined the job of 2 ranks"));
}

TEST_CASE("a launcher that fails after a clean job is not called clean") {
  const Outcome outcome = simulate("rank 0 open sum; rank 1 open sum; wait; exit 4");
  INFO(outcome);
  CHECK(outcome.status == 3);
  CHECK(outcome.says("no rank is at fault, but the program exited with status 4"));
}

TEST_CASE("long buffers arrive whole, in shared memory and where that is refused") {
  for (const std::string limit : {"", "ulimit -f 1000; "}) {
    const Outcome outcome = simulate(
        limit + "for n in 0 1; do rank $n open long-sum=17000000 long-sum=9000; done; wait");
    INFO(outcome);
    CHECK(outcome.status == 0);
    CHECK(outcome.says("rank 1: 17000000 sums are right"));
    CHECK(outcome.says("rank 0: 9000 sums are right"));
  }
}

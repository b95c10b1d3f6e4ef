// Faults and limits for whole programs.
#include <doctest/doctest.h>

#include "support/command.hpp"

namespace {

using Words = std::vector<std::string>;

test::Outcome simulate(Words words, const Words& script) {
  words.insert(words.begin(), "sim");
  words.push_back(test::built("bin/tests/faulty_program"));
  words.insert(words.end(), script.begin(), script.end());
  return test::rankwise_command(words);
}

void check(const test::Outcome& outcome, int status, const Words& parts) {
  INFO(outcome);
  CHECK(outcome.status == status);
  for (const std::string& part : parts) CHECK_MESSAGE(outcome.says(part), part);
}

}  // namespace

TEST_CASE("processes see a crash, and their own timeout in virtual time") {
  check(simulate({"-n", "3", "--fault", "crash:1@2"}, {"first_error"}), 0,
        {"step 2: barrier at", "rank 1", "crash:1@2  crashes before this barrier",
         "ranks 0, 2 got peer_lost from barrier"});
  check(simulate({"-n", "3", "--fault", "stall:1@3"}, {"first_error"}), 0,
        {"step 3: barrier at", "timed out after 90 s"});
  check(simulate({"-n", "3", "--fault", "delay:1@3,for=89s"}, {"first_error"}), 0, {"no error"});
  check(simulate({"-n", "3", "--fault", "delay:1@3,for=91s"}, {"first_error"}), 0,
        {"timed out after 90 s", "rank 0 aborted"});
}

TEST_CASE("a rank gets its error although another waits for it through a file") {
  const test::TempDir folder;
  check(simulate({"-n", "3", "--fault", "crash:2@1"}, {"file", folder / "done"}), 0,
        {"step 1: barrier at", "cut a wait short"});
}

TEST_CASE("the command sweeps, and its replay line repeats the fault that it found") {
  check(simulate({"-n", "3", "--fault", "crash:*@*"}, {"train"}), 0, {"18 faults, all survived"});

  const test::TempDir folder;
  const auto found = simulate({"-n", "3", "--fault", "crash:*@*"}, {"flawed"});
  check(found, 1, {"at different steps", "--fault crash:0@1,midway "});
  std::vector<std::string> reports;
  for (int run = 0; run < 3; ++run) {
    check(simulate({"-n", "3", "--fault", "crash:0@1,midway", "--report", folder / "r.json"},
                   {"flawed"}),
          1, {"at different steps"});
    reports.push_back(test::read_file(folder / "r.json"));
    CHECK(reports.back() == reports.front());
  }
  CHECK(test::contains(reports.front(), R"("op": "crash:0@1,midway")"));
}

TEST_CASE("the example outlives every crash, and with --bug does not") {
  Words words{"sim",     "-n",        "3",
              "--fault", "crash:*@*", test::built("bin/examples/survive_a_crash")};
  check(test::rankwise_command(words), 0, {"36 faults, all survived"});
  words.emplace_back("--bug");
  check(test::rankwise_command(words), 1, {"midway through this all_reduce"});
}

TEST_CASE("the command refuses a bad fault or too many processes before it starts any") {
  check(simulate({"-n", "2", "--fault", "crash"}, {"endless"}), 2, {"KIND:RANK@OPERATION"});
  check(simulate({"-n", "2", "--fault", "crash:2@1"}, {"endless"}), 2, {"there is no rank 2"});
  check(simulate({"-n", "1025"}, {"endless"}), 2, {"at most 1024"});
  check(simulate({"-n", "2", "--fault", "crash:1@9"}, {"first_error"}), 3, {"was not injected"});
}

TEST_CASE("a program that never ends is inconclusive at --timeout") {
  check(simulate({"-n", "2", "--timeout", "500ms"}, {"endless"}), 3, {"passed its --timeout"});
}

TEST_CASE("a program that polls for ever under the command is inconclusive" * doctest::skip()) {
  check(simulate({"-n", "2"}, {"poll"}), 3,
        {"poll again and again", "faulty_program.cpp:", "recv"});
}

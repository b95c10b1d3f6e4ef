#include <doctest/doctest.h>

#include <fstream>

#include "launch/launching.hpp"

namespace test {
namespace {

const Words print_place =
    shell("echo $RANK/$WORLD_SIZE $LOCAL_RANK/$LOCAL_WORLD_SIZE $GROUP_RANK $RANKWISE_DEVICES");

TEST_CASE("the ranks that `run` starts find each other") {
  const Outcome outcome = run(launch(3) + Words{"--backend", "GLOO"} + scripted({"open", "sum"}));
  INFO(outcome);
  CHECK(outcome.status == 0);
  CHECK(outcome.says("[0] rank 0 of 3: sum 6\n"));
  CHECK(outcome.says("[2] rank 2 of 3: sum 6\n"));
}

TEST_CASE("the variables of an outer launcher do not disturb the job") {
  const Outcome outcome =
      run(launch(2) + scripted({"open", "sum"}), {{"RANK", "x"},
                                                  {"SLURM_PROCID", "5"},
                                                  {"RANKWISE_STORE", "nonsense"},
                                                  {"RANKWISE_INTERFACE", "absent0"}});
  INFO(outcome);
  CHECK(outcome.says("[1] rank 1 of 2: sum 3\n"));
}

TEST_CASE("each process may run one program after another") {
  const Outcome outcome = run(launch(3) + shell(R"("$0" open && "$0" open sum)") + scripted({}));
  INFO(outcome);
  CHECK(outcome.says("[1] rank 1 of 3: sum 6\n"));
}

TEST_CASE("a process may open a job of its own beside the launcher's") {
  const Outcome outcome = run(launch(2) + scripted({"open-alone", "sum", "open", "sum"}));
  INFO(outcome);
  CHECK(outcome.says("[1] rank 0 of 1: sum 1\n"));
  CHECK(outcome.says("[1] rank 1 of 2: sum 3\n"));
}

TEST_CASE("with -n, processes fill the nodes in order") {
  const Outcome outcome = run(launch(3) + Words{"--devices", "2,4,1"} + print_place);
  INFO(outcome);
  CHECK(outcome.says("[0] 0/3 0/2 0 2\n"));
  CHECK(outcome.says("[1] 1/3 1/2 0 2\n"));
  CHECK(outcome.says("[2] 2/3 0/1 1 1\n"));
}

TEST_CASE("without -n, each node gets one process") {
  const Outcome outcome = rankwise_command(Words{"run", "--devices=3,1"} + print_place);
  CHECK(outcome.says("[0] 0/2 0/1 0 3\n"));
  CHECK(outcome.says("[1] 1/2 0/1 1 1\n"));
  CHECK(rankwise_command(Words{"run"} + print_place).output == "[0] 0/1 0/1 0 4\n");
}

TEST_CASE("everything is on loopback, and MASTER_PORT is not the store's") {
  const Outcome outcome = run(launch(1) + shell(R"(
    test "$RANKWISE_STORE" != "tcp://$MASTER_ADDR:$MASTER_PORT" && test "$MASTER_PORT" -gt 0 &&
    echo ${RANKWISE_STORE%:*} $MASTER_ADDR $RANKWISE_INTERFACE $RANKWISE_BACKEND)"));
  CHECK(outcome.output == "[0] tcp://127.0.0.1 127.0.0.1 lo gloo\n");
}

TEST_CASE("each job gets a token of its own, which no command line shows") {
  const Words print_token = shell(R"(
    echo "$RANKWISE_TOKEN" | grep -lFf - /proc/$$/cmdline /proc/$PPID/cmdline
    echo "$RANKWISE_TOKEN")");
  const std::string first = run(launch(1) + print_token).output;
  CHECK(first.size() == std::string("[0] \n").size() + 32);
  CHECK(run(launch(1) + print_token).output != first);
  CHECK(run(launch(1) + print_token, {{"RANKWISE_TOKEN", "my-own"}}).output == "[0] my-own\n");
  CHECK(rankwise_command({"info"}, {{"RANKWISE_TOKEN", "my-own"}}).says("TOKEN (set, and not"));
}

TEST_CASE("the launcher's store refuses a process without the token") {
  const Outcome outcome = run(launch(1) + Words{"env", "-uRANKWISE_TOKEN"} + scripted({"open"}));
  CHECK(outcome.says("asks for a token"));
}

TEST_CASE("with --max-failures, so many may fail while the others carry on") {
  const Gate gate;
  Command job(launch(3) + Words{"--max-failures=1"} +
              scripted({"0:crash", "1:await=" + gate.path(), "1:print=carried on"}));
  job.await_output("process 0 was killed by SIGABRT");
  gate.let_through();
  const Outcome outcome = job.finish();
  CHECK(outcome.status == 0);
  CHECK(outcome.says("[1] carried on\n"));

  CHECK(run(launch(3) + Words{"--max-failures=1"} + scripted({"2:hang", "exit=3"})).status == 1);
  CHECK(run(launch(2) + Words{"--max-failures=5"} + scripted({"exit=3"})).status == 1);
  CHECK(run(launch(2) + Words{"--max-failures=-1"} + scripted({})).status == 2);
}

TEST_CASE("with LOCAL_RANK alone a process takes that device, and cannot open a share") {
  const Words job = launch(3) + Words{"env", "-uLOCAL_WORLD_SIZE", "RANKWISE_DEVICES=8"};
  const Outcome outcome = run(job + scripted({"open", "device"}));
  CHECK(outcome.says("[1] device 1\n"));
  CHECK(outcome.says("[2] device 2\n"));
  CHECK(run(job + scripted({"open-all"})).says("LOCAL_RANK is set but LOCAL_WORLD_SIZE is not"));
}

TEST_CASE("everything after the program belongs to it") {
  const Words print{"printf", "<%s>", "-n", "5", "--help", "--", "", "a b", "run"};
  const std::string expected = "[0] <-n><5><--help><--><><a b><run>\n";
  CHECK(run(launch(1) + print).output == expected);
  CHECK(rankwise_command(Words{"run", "-n1", "--"} + print).output == expected);
}

TEST_CASE("a .py file or a module goes to the interpreter") {
  const TempDir folder;
  const std::string script = folder / "train.py";
  std::ofstream(script) << "pass\n";
  const Words by_echo = launch(1) + Words{"--python", "echo"};
  CHECK(run(by_echo + Words{script, "-n", "2"}).output == "[0] " + script + " -n 2\n");
  CHECK(run(by_echo + Words{"-m", "pkg.train", "-h"}).output == "[0] -m pkg.train -h\n");

  std::ofstream(folder / "python3") << "#!/bin/sh\necho python3 on PATH\n";
  std::filesystem::permissions(folder / "python3", std::filesystem::perms::owner_all);
  CHECK(run(launch(1) + Words{script}, {{"PATH", folder.path()}}).output ==
        "[0] python3 on PATH\n");
}

}  // namespace
}  // namespace test

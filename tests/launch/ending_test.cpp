#include <doctest/doctest.h>
#include <sys/wait.h>

#include <cstdlib>

#include "launch/launching.hpp"

namespace test {
namespace {

// Leaves a plain background process and one that has left its session and its parent, and prints
// the ids of all three.
const std::string start_descendants = R"(
  sleep 1000 & echo pid $!
  echo pid $(setsid sh -c 'sleep 1000 >/dev/null & echo $!')
  echo pid $$
  echo ready
)";

// The ids that follow "pid " in the output.
void check_all_gone(const Outcome& outcome, int expected) {
  INFO(outcome);
  int seen = 0;
  for (std::size_t at = 0; (at = outcome.output.find("pid ", at)) != std::string::npos; ++seen) {
    at += 4;
    const int pid = std::stoi(outcome.output.substr(at));
    CHECK_FALSE(std::filesystem::exists("/proc/" + std::to_string(pid)));
  }
  CHECK(seen == expected);
}

void await_all(Command& command, int processes, const std::string& line) {
  for (int index = 0; index < processes; ++index) {
    command.await_output("[" + std::to_string(index) + "] " + line + "\n");
  }
}

TEST_CASE("a failure is named, and ends the processes that would run for ever") {
  const Outcome outcome = run(launch(3) + scripted({"open", "sum", "1:exit=7", "hang"}));
  INFO(outcome);
  CHECK(outcome.status == 1);
  CHECK(outcome.says("rankwise: process 1 exited with status 7\n"));
  CHECK(outcome.says("sent SIGTERM to the 2 processes still running"));
  CHECK_FALSE(outcome.says("killed"));
}

TEST_CASE("a process that ignores SIGTERM is killed") {
  const Outcome outcome = run(launch(2) + scripted({"ignore-sigterm", "open", "0:exit=3", "hang"}));
  CHECK(outcome.status == 1);
  CHECK(outcome.says("sent SIGKILL to the process still running"));
}

TEST_CASE("processes waiting to join are told of one that ended without joining") {
  const Environment patient{{"RANKWISE_CONNECT_TIMEOUT", "1h"}};
  Words steps{"1:exit=0", "open"};
  SUBCASE("the first time") {}
  SUBCASE("the second time") { steps = {"open", "close", "1:exit=0", "open"}; }
  const Outcome outcome = run(launch(3) + scripted(steps), patient);
  INFO(outcome);
  CHECK(outcome.status == 1);
  CHECK(outcome.says("status 5: process 1 exited with status 0 without joining"));
}

TEST_CASE("a process that ends early and well does not end the others") {
  const Gate gate;
  Command command(launch(2) + scripted({"open", "0:print=done", "0:exit=0", "await=" + gate.path(),
                                        "print=still here"}));
  command.await_output("[0] done");
  gate.let_through();
  const Outcome outcome = command.finish();
  CHECK(outcome.status == 0);
  CHECK(outcome.says("[1] still here"));
}

TEST_CASE("descendants are gone when the job ends well") {
  const Outcome outcome = run(launch(2) + shell(start_descendants));
  CHECK(outcome.status == 0);
  check_all_gone(outcome, 6);
}

TEST_CASE("nothing is left after a signal to the launcher's group, even SIGKILL") {
  for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGKILL}) {
    CAPTURE(signal);
    Command command(launch(2) + shell(start_descendants + "wait"));
    await_all(command, 2, "ready");
    kill(-command.pid(), signal);
    const Outcome outcome = command.finish();
    CHECK(outcome.status == 128 + signal);
    check_all_gone(outcome, 6);
  }
}

TEST_CASE("a process that the launcher inherited from its shell is left alone") {
  const Gate gate;
  const Outcome outcome = run_within(R"(sh -c '{ cat "$0"; echo survived; } & exec "$@"' )" +
                                         gate.path() + R"( "$@"
         timeout 60 tee </dev/null )" + gate.path(),
                                     launch(1) + Words{"true"});
  CHECK(outcome.output == "survived\n");
}

TEST_CASE("signals are passed on, and SIGUSR1 does not end the job") {
  Command command(launch(2) + shell(R"(
    trap 'echo saving' USR1
    trap 'echo leaving; exit 0' TERM
    echo ready
    while :; do sleep 0.05; done 2>/dev/null)"));
  await_all(command, 2, "ready");
  kill(command.pid(), SIGUSR1);
  await_all(command, 2, "saving");
  kill(command.pid(), SIGTERM);
  await_all(command, 2, "leaving");
  CHECK(command.finish().status == 128 + SIGTERM);
}

TEST_CASE("a second interrupt kills at once") {
  Command command(launch(1) + shell(R"(
    trap 'echo staying' INT
    echo ready
    while :; do sleep 0.05; done)"));
  command.await_output("ready");
  kill(command.pid(), SIGINT);
  command.await_output("staying");
  kill(command.pid(), SIGINT);
  const Outcome outcome = command.finish();
  CHECK(outcome.status == 128 + SIGINT);
  CHECK(outcome.says("sent SIGKILL"));
}

TEST_CASE("Ctrl-Z suspends the job, and it carries on afterwards") {
  const Gate gate;
  Command command(launch(1) + scripted({"print=ready", "await=" + gate.path(), "print=resumed"}));
  command.await_output("ready");
  kill(command.pid(), SIGTSTP);
  int status = 0;
  REQUIRE(waitpid(command.pid(), &status, WUNTRACED) == command.pid());
  CHECK(WIFSTOPPED(status));
  kill(command.pid(), SIGCONT);
  gate.let_through();
  CHECK(command.finish().output == "[0] ready\n[0] resumed\n");
}

TEST_CASE("a reader that leaves ends the job") {
  const Outcome outcome = run_within(R"({ "$@"; echo status $? >&2; } | head -n 1)",
                                     launch(1) + shell("{" + start_descendants + "} >&2; yes"));
  CHECK(outcome.says("status 141"));
  check_all_gone(outcome, 3);
}

TEST_CASE("a reader that has stalled does not keep the launcher from ending") {
  // Nothing reads the test's end of the pipe between the signal and the launcher's end.
  Command command(launch(1) + Words{"yes"});
  command.await_output("y");
  kill(command.pid(), SIGTERM);
  siginfo_t ending{};
  REQUIRE(waitid(P_PID, command.pid(), &ending, WEXITED | WNOWAIT) == 0);
  CHECK(command.finish().status == 128 + SIGTERM);
}

}  // namespace
}  // namespace test

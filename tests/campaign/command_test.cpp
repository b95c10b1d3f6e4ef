// Whole programs that `rankwise sim` runs many times.
#include <doctest/doctest.h>

#include <algorithm>
#include <fstream>
#include <thread>

#include "launch/launching.hpp"

namespace test {
namespace {

Words simulate(const Words& options, const Words& script) {
  return Words{built("bin/rankwise"), "sim", "-n", "2"} + options +
         Words{built("bin/tests/repeated_program")} + script;
}

std::size_t count(const std::string& text, std::string_view part) {
  std::size_t found = 0;
  for (std::size_t at = 0; (at = text.find(part, at)) != std::string::npos; ++at) ++found;
  return found;
}

// From after `start` to before `end`.
std::string between(const std::string& text, std::string_view start, std::string_view end) {
  const std::size_t found = text.find(start);
  REQUIRE_MESSAGE(found != std::string::npos, text);
  const std::size_t begin = found + start.size();
  return text.substr(begin, text.find(end, begin) - begin);
}

Outcome expect(int status, const Words& command, const Words& phrases = {}) {
  Outcome outcome = run(command);
  INFO(outcome);
  CHECK(outcome.status == status);
  for (const std::string& phrase : phrases) CHECK_MESSAGE(outcome.says(phrase), phrase);
  return outcome;
}

// Runs the report's replay command, which must give the same error with no search.
Outcome replay(const Outcome& found) {
  const std::string arguments = between(found.output, "replay: rankwise", "\n");
  CHECK((contains(arguments, " --schedule ") && !contains(arguments, "--explore")));
  return expect(1, shell('"' + built("bin/rankwise") + '"' + arguments),
                {between(found.output, "error[", "\n"), arguments});
}

std::vector<int> numbers_in(const std::string& path) {
  std::vector<int> numbers;
  std::ifstream file(path);
  for (int number = 0; file >> number;) numbers.push_back(number);
  return numbers;
}

bool is_alive(int pid) { return std::filesystem::exists("/proc/" + std::to_string(pid)); }

template <class Condition>
void await(Condition condition) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::minutes(2);
  while (!condition()) {
    REQUIRE(std::chrono::steady_clock::now() < deadline);
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
}

TEST_CASE("a search shows the failing run's output alone, and its replay command repeats it") {
  expect(0, simulate({}, {"fails_if_all_are_late"}));
  const Outcome found = expect(1, simulate({"--explore", "100"}, {"fails_if_all_are_late"}),
                               {"[0] late: 4\n", "all were late"});
  CHECK(count(found.output, "late: ") == 1);
  CHECK(replay(found).says("[0] late: 4\n"));
}

TEST_CASE("the command finds and replays each example of a rare bug, and passes its twin") {
  for (const auto& [name, model] : {std::pair{"broadcast_as_barrier", "gloo"},
                                    {"crossed_groups", "nccl"},
                                    {"first_to_arrive", "gloo"},
                                    {"halo_exchange", "ucx"},
                                    {"out_of_chores", "nccl"}}) {
    const Words command{built("bin/rankwise"), "sim", "-n", "4", "--model", model, "--explore"};
    const Words program{built("bin/examples/rare_bugs"), name};
    replay(expect(1, command + Words{"100"} + program + Words{"--bug"}));
    expect(0, command + Words{"10"} + program);
  }
}

TEST_CASE("a clean search shows one run's output") {
  const Outcome outcome = expect(0, simulate({"--explore", "10"}, {"polls"}), {"10 schedules"});
  CHECK(count(outcome.output, "late: ") == 1);
}

TEST_CASE("the report of a search is the same however many runs go on at once") {
  const TempDir folder;
  for (const std::string strategy : {"random", "pct"}) {
    for (const std::string at_once : {"1", "3"}) {
      expect(1, simulate({"--explore", "100", "--strategy", strategy, "--parallel", at_once,
                          "--report", folder / at_once},
                         {"fails_if_all_are_late"}));
    }
    CHECK(read_file(folder / "1") == read_file(folder / "3"));
  }
}

TEST_CASE("every run reads standard input from its start, if that is a file") {
  const TempDir folder;
  std::ofstream(folder / "input") << "expected\n";
  const Outcome outcome = run_within("\"$@\" < '" + folder / "input" + "'",
                                     simulate({"--explore", "5"}, {"echoes_input"}));
  INFO(outcome);
  CHECK(outcome.status == 0);
}

TEST_CASE("runs that disturb each other are no bug, and then go one at a time") {
  const TempDir folder;
  expect(0, simulate({"--explore", "8", "--parallel", "2"}, {"needs_the_file_alone", folder / "f"}),
         {"runs go one at a time from here", "the address is in use", "8 schedules",
          "note: a run had this beside others"});
}

TEST_CASE("a search that is interrupted or killed leaves no process behind") {
  for (const int signal : {SIGINT, SIGKILL}) {
    const TempDir folder;
    Command command(simulate({"--explore", "100", "--parallel", "2"},
                             {"sleeps_after_the_first_run", folder / "f"}),
                    {{"TMPDIR", folder.path()}});
    await([&] { return numbers_in(folder / "f.pids").size() == 2; });
    kill(command.pid(), signal);
    const Outcome outcome = command.finish();
    INFO(outcome);
    CHECK(outcome.status == (signal == SIGINT ? 3 : 128 + SIGKILL));
    CHECK(outcome.says("interrupted by SIGINT") == (signal == SIGINT));
    const std::vector<int> ranks = numbers_in(folder / "f.pids");
    CHECK(ranks.size() == 2);
    CHECK(std::ranges::none_of(ranks, is_alive));
  }
}

TEST_CASE("--timeout limits each run of a search") {
  const TempDir folder;
  std::ofstream(folder / "f") << '.';
  expect(3,
         simulate({"--explore", "100", "--timeout", "300ms"},
                  {"sleeps_after_the_first_run", folder / "f"}),
         {"passed its --timeout"});
}

TEST_CASE("a run of a search that never ends needs no --timeout" * doctest::skip()) {
  const TempDir folder;
  expect(3,
         simulate({"--explore", "100", "--parallel", "1"},
                  {"sleeps_after_the_first_run", folder / "f"}),
         {"far longer than the first"});
}

TEST_CASE("a schedule that is malformed, or from another program, is refused with the reason") {
  const Outcome found = run(simulate({"--explore", "100"}, {"fails_if_all_are_late"}));
  const std::string schedule = between(found.output, "--schedule ", " ");
  const auto refused = [](const Words& options, const char* script, const char* reason) {
    CHECK_FALSE(expect(2, simulate(options, {script}), {reason}).says("late: "));
  };
  refused({"--schedule", "nonsense"}, "polls", "malformed");
  refused({"--schedule", ""}, "polls", "--schedule is \"\"");
  refused({"--schedule", schedule.substr(0, schedule.size() - 1)}, "polls", "cut short");
  refused({"--schedule", schedule, "--seed", "1"}, "polls", "seed");
  refused({"--schedule", schedule, "--explore", "2"}, "polls", "drop one");
  refused({"--schedule", schedule}, "polls_until_done", "different program");
  refused({"--schedule", schedule}, "sends_the_time", "different program");
}

TEST_CASE("the options of a search are checked before anything runs") {
  expect(2, simulate({"--explore", "0"}, {"polls"}), {"--explore is \"0\""});
  expect(2, simulate({"--explore", "2", "--strategy", "x"}, {"polls"}), {"pct or exhaustive"});
  expect(2, simulate({"--strategy", "pct"}, {"polls"}), {"--explore K"});
  expect(2, simulate({"--explore", "2", "--parallel", "0"}, {"polls"}), {"--parallel is \"0\""});
  expect(2, simulate({"--explore", "2", "--standin"}, {"polls"}), {"calls NCCL itself"});
  expect(2, simulate({"--run-twice", "--standin"}, {"polls"}), {"calls NCCL itself"});
}

TEST_CASE("a program that cannot start fails a search once, with its output") {
  const Words command{built("bin/rankwise"), "sim", "--explore", "50"};
  const Outcome outcome =
      expect(2, command + shell("echo no data; exit 7"), {"exited with status 7"});
  CHECK(count(outcome.output, "no data") == 1);
}

TEST_CASE("running twice finds memory from malloc and new whose mark was lost") {
  for (const std::string script : {"keeps_a_maximum", "trusts_a_flag"}) {
    expect(0, simulate({}, {script}));
    const Outcome outcome = expect(1, simulate({"--run-twice"}, {script}),
                                   {"error[uninitialized-data]", "--run-twice"});
    INFO(outcome);
    CHECK(outcome.says("// reduces") == (script == "keeps_a_maximum"));
    CHECK(outcome.says("// allocates") == KNOWS_HEAP_LINES);
  }
}

TEST_CASE("running twice blames the filling neither for padding nor for the clock") {
  CHECK_FALSE(expect(0, simulate({"--run-twice"}, {"moves_padding"})).says("warning"));
  expect(0, simulate({"--run-twice"}, {"sends_the_time"}), {"some inputs differ from run to run"});
}

TEST_CASE("running twice finds a program that an earlier run has changed") {
  const TempDir folder;
  expect(1, simulate({"--run-twice"}, {"counts_its_runs", folder / "f"}),
         {"error[nondeterminism]", "// grows"});
}

}  // namespace
}  // namespace test

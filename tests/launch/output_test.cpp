#include <doctest/doctest.h>

#include <algorithm>
#include <cstdlib>

#include "launch/launching.hpp"
#include "platform/descriptor.hpp"
#include "support/text.hpp"

namespace test {
namespace {

Words sorted_lines(std::string_view output) {
  Words lines = rw::split(output, '\n');
  REQUIRE(lines.back().empty());
  lines.pop_back();
  std::sort(lines.begin(), lines.end());
  return lines;
}

TEST_CASE("standard output and error stay apart, and each line has its process's label") {
  const Words job = launch(2) + shell("echo out; echo; echo error >&2");
  CHECK(sorted_lines(run_within(R"("$@" 2>/dev/null)", job).output) ==
        Words{"[0] ", "[0] out", "[1] ", "[1] out"});
  CHECK(sorted_lines(run_within(R"("$@" >/dev/null)", job).output) ==
        Words{"[0] error", "[1] error"});
}

TEST_CASE("long lines of several processes are not mixed, and a last line needs no newline") {
  const Outcome outcome = run(launch(3) + shell("head -c 300000 /dev/zero | tr '\\0' $RANK"));
  const Words expected{"[0] " + std::string(300000, '0'), "[1] " + std::string(300000, '1'),
                       "[2] " + std::string(300000, '2')};
  CHECK((sorted_lines(outcome.output) == expected));
}

TEST_CASE("a line that never ends is broken into labelled pieces, with no byte lost") {
  const Outcome outcome = run(launch(1) + shell("head -c 20000000 /dev/zero >&2"));
  const Words lines = sorted_lines(outcome.output);
  REQUIRE(lines.size() == 2);
  CHECK(lines[0].starts_with("[0] "));
  CHECK(lines[1].starts_with("[0] "));
  CHECK(std::count(outcome.output.begin(), outcome.output.end(), '\0') == 20000000);
}

TEST_CASE("bytes are relayed as they are") {
  CHECK(run(launch(1) + shell(R"(printf 'a\tb\r\003\377\n')")).output == "[0] a\tb\r\003\377\n");
}

TEST_CASE("what a process printed before it crashed comes before the notice") {
  const Outcome outcome = run(launch(1) + scripted({"print=last words", "crash"}));
  CHECK(outcome.output == "[0] last words\nrankwise: process 0 was killed by SIGABRT\n");
  CHECK(outcome.status == 1);
}

TEST_CASE("only process 0 gets the input") {
  const Outcome outcome = run_within(R"(printf 'one\ntwo\n' | "$@")", launch(3) + Words{"cat"});
  CHECK(outcome.output == "[0] one\n[0] two\n");
}

TEST_CASE("process 0 can read the launcher's controlling terminal") {
  const rw::Descriptor terminal(posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC));
  REQUIRE(unlockpt(terminal.get()) == 0);
  REQUIRE(write(terminal.get(), "typed\n", 6) == 6);
  const Outcome outcome =
      run_within(std::string(R"(setsid --wait --ctty "$@" <)") + ptsname(terminal.get()),
                 launch(1) + shell("read line; echo got $line"));
  CHECK(outcome.output == "[0] got typed\n");
}

TEST_CASE("a launcher started with its output closed still runs the job") {
  const Outcome outcome = run_within(R"("$@" <&- >&- 2>&-)", launch(2) + scripted({"open", "sum"}));
  CHECK(outcome.status == 0);
}

TEST_CASE("more processes start than the soft limit on open files allows") {
  const Outcome outcome = run_within(R"(ulimit -Sn 64; "$@")", launch(300) + shell("echo $RANK"));
  CHECK(outcome.status == 0);
  CHECK(sorted_lines(outcome.output).size() == 300);
  CHECK(outcome.says("[299] 299\n"));
}

TEST_CASE("a hard limit on open files that is too low is named") {
  const Outcome outcome = run_within(R"(ulimit -n 64; "$@")", launch(100) + shell("echo started"));
  CHECK(outcome.status == 2);
  CHECK(outcome.says("ulimit -Hn"));
  CHECK_FALSE(outcome.says("started"));
}

}  // namespace
}  // namespace test

// Real processes that die, on every backend.
#include <doctest/doctest.h>

#include <csignal>

#include "examples/examples.hpp"
#include "recovery/crew.hpp"

using test::Crew;
using test::Transport;

TEST_CASE("the store's host dies, and then another in the shrink; the rest go on, and split") {
  for (const Transport& transport : test::transports()) {
    CAPTURE(transport.name);
    Crew crew(transport, {.ranks_left = 2, .fates = {"0:idles", "1:opening=2"}});
    crew.await_all("ready");
    crew.signal(0, SIGKILL);
    crew.finish();
    crew.check_named({0, 1});
    crew.check_survivors({0, 1});
    CHECK(crew.lines(3, "shrank").size() == 1);
  }
}

TEST_CASE("a rank that dies in a split is named, also in the other half") {
  for (const Transport& transport : test::transports()) {
    CAPTURE(transport.name);
    Crew crew(transport, {.fates = {"3:opening=2"}});
    crew.finish();
    crew.check_named({3});
    crew.check_survivors({3});
  }
}

TEST_CASE("a rank that dies while the job opens is named") {
  Crew crew(test::transports()[0], {.ranks = 3, .fates = {"2:opening=1"}});
  crew.finish();
  INFO(crew.story());
  for (const int rank : {0, 1}) {
    const std::string error = crew.lines(rank, "ended").at(0);
    CHECK((test::contains(error, "rank 2") || test::contains(error, "process 2")));
  }
}

TEST_CASE("a forked child does not hide its parent's death") {
  Crew crew(test::transports()[0], {.ranks = 3, .ranks_left = 2, .fates = {"2:forks"}});
  crew.await(2, "forked");
  crew.signal(2, SIGKILL);
  for (const int rank : {0, 1}) crew.await(rank, "done");
  crew.check_named({2});
  crew.check_survivors({2});
}

TEST_CASE("a process that exits without closing is dead only if its status says so") {
  for (const Transport& transport : test::transports()) {
    CAPTURE(transport.name);
    Crew failing(transport, {.ranks = 3, .ranks_left = 2, .fates = {"1:exits=7"}});
    Crew leaving(transport, {.ranks = 3, .ranks_left = 2, .fates = {"1:exits=0"}});
    failing.finish();
    leaving.finish();
    INFO(failing.story(), leaving.story());
    failing.check_survivors({1});
    failing.check_named({1});
    CHECK(test::contains(failing.lines(0, "failed").at(0), "exited with status 7"));
    leaving.check_survivors({1});
    CHECK(test::contains(leaving.lines(0, "failed").at(0), "lost= "));
    CHECK(test::contains(leaving.lines(0, "failed").at(0), "rank 1"));
  }
}

TEST_CASE("the example carries on after losing rank 0") {
  for (const Transport& transport : test::transports()) {
    std::vector<std::string> words{"run", "-n", "4", "--max-failures", "1"};
    words.insert(words.end(), {"--backend", transport.backend});
    if (transport.backend == "nccl") words.emplace_back("--standin");
    words.insert(words.end(), {test::example("survive_a_crash"), "--crash"});
    const test::Outcome outcome = test::rankwise_command(words, transport.environment);
    INFO(transport.name, ": ", outcome);
    CHECK(outcome.status == 0);
    CHECK(test::lines_saying(outcome, "lost the connection to rank 0") == 3);
    CHECK(test::lines_saying(outcome, "ok on 3 ranks") == 3);
  }
}

// That the conformance suite can fail, and says why.
#include <doctest/doctest.h>

#include "support/command.hpp"

using test::rankwise_command;

TEST_CASE("a plugin that corrupts long messages fails, case by case and to the end") {
  const test::Outcome outcome = rankwise_command({"conform", CORRUPT_PLUGIN, "-n", "2"});
  INFO(outcome);
  CHECK(outcome.status == 1);
  CHECK(
      outcome.says("FAILED on 2 ranks: send to rank + 1, int32, count 262147\n"
                   "  rank 0: element 250 of the output is "));
  CHECK(outcome.says("FAILED on 2 ranks: broadcast, root "));
  CHECK(outcome.says(", not in place\n"));
  CHECK_FALSE(outcome.says("count 67"));
  CHECK_FALSE(outcome.says("not run"));
}

TEST_CASE("a backend that does not load is a set-up error, before any rank starts") {
  const test::Outcome outcome = rankwise_command({"conform", "absent"});
  INFO(outcome);
  CHECK(outcome.status == 2);
  CHECK(outcome.says("absent"));
  CHECK_FALSE(outcome.says("cases"));
}

TEST_CASE("more ranks than the values are exact for is a set-up error") {
  const test::Outcome outcome = rankwise_command({"conform", "sim", "-n", "2,65"});
  INFO(outcome);
  CHECK(outcome.status == 2);
  CHECK(outcome.says("from 1 to 64"));
}

TEST_CASE("the simulator is found in any letter case") {
  const test::Outcome outcome = rankwise_command({"conform", "SIM", "-n", "1"});
  INFO(outcome);
  CHECK(outcome.status == 0);
}

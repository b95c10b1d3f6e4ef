// The examples as they should be written. Each checks its own result, and then prints "ok".
#include <doctest/doctest.h>

#include <string>
#include <vector>

#include "examples/examples.hpp"

namespace {

using Words = std::vector<std::string>;

test::Outcome launch(Words launcher, const Words& arguments) {
  launcher.insert(launcher.end(), arguments.begin(), arguments.end());
  return test::rankwise_command(launcher);
}

void check_every_example(const Words& launcher) {
  for (const std::string& name : test::all_examples()) {
    for (const int ranks : {1, 3, 4}) {
      const auto outcome = launch(launcher, {"-n", std::to_string(ranks), test::example(name)});
      INFO(name, " on ", ranks, " ranks: ", outcome);
      CHECK(outcome.status == 0);
      CHECK(test::lines_saying(outcome, "ok on " + std::to_string(ranks) + " ranks") == ranks);
      CHECK_FALSE(outcome.says("warning["));
    }
  }
}

void check_uneven_nodes(const Words& launcher) {
  const auto outcome = launch(launcher, {"--devices", "4,1,1,1,1", test::example("multi_device")});
  INFO(outcome);
  CHECK(outcome.status == 0);
  CHECK(test::lines_saying(outcome, "ok on 8 ranks") == 5);
  CHECK(outcome.says("driving 4 of them from rank 0 on"));
  for (const int rank : {4, 5, 6, 7}) {
    CHECK(outcome.says("driving 1 of them from rank " + std::to_string(rank) + " on"));
  }
}

}  // namespace

TEST_CASE("every example passes on Gloo, on 1, 3 and 4 ranks" * doctest::skip(GLOO_BUILT == 0)) {
  check_every_example({"run", "--backend", "gloo"});
}

TEST_CASE("every example passes on UCX, on 1, 3 and 4 ranks" * doctest::skip(UCX_BUILT == 0)) {
  check_every_example({"run", "--backend", "ucx"});
  check_uneven_nodes({"run", "--backend", "ucx"});
}

TEST_CASE("every example is clean on the simulator, on 1, 3 and 4 ranks") {
  check_every_example({"sim"});
}

TEST_CASE("nodes of 4, 1, 1, 1 and 1 devices make 8 ranks on Gloo" *
          doctest::skip(GLOO_BUILT == 0)) {
  check_uneven_nodes({"run", "--backend", "gloo"});
}

TEST_CASE("nodes of 4, 1, 1, 1 and 1 devices make 8 ranks on the simulator") {
  check_uneven_nodes({"sim"});
}

TEST_CASE("an example refuses an argument that it does not have") {
  for (const Words& words : {Words{test::example("global_loss"), "--bugs"},
                             Words{test::example("global_loss"), "--bug", "more"},
                             Words{test::example("multi_device"), "--bug"}}) {
    const auto outcome = test::run(words);
    INFO(outcome);
    CHECK(outcome.status == 2);
    CHECK(outcome.says("usage: "));
  }
}

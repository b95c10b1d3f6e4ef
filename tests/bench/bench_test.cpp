// What `rankwise bench` reports. No test here depends on a speed.
#include <doctest/doctest.h>

#include <nlohmann/json.hpp>

#include "support/command.hpp"

namespace {

using Words = std::vector<std::string>;

test::Outcome bench(Words arguments, const std::string& plugin = "minimal") {
  const std::string path = test::built("tests/plugin_kit/librankwise-" + plugin + ".so");
  arguments.insert(arguments.begin(), {"bench", "--backend", path, "--time", "1ms"});
  return test::rankwise_command(arguments);
}

nlohmann::json rows_of(Words arguments) {
  arguments.emplace_back("--json");
  const test::Outcome outcome = bench(arguments);
  INFO(outcome);
  REQUIRE(outcome.status == 0);
  return nlohmann::json::parse(outcome.output);
}

void check_refused(const test::Outcome& outcome, const std::string& words) {
  INFO(outcome);
  CHECK(outcome.status == 2);
  CHECK(outcome.says(words));
}

}  // namespace

TEST_CASE("every operation is timed and checked, with the bandwidths of nccl-tests") {
  constexpr double others = 2.0 / 3;
  const std::vector<std::pair<Words, double>> bus_factors{
      {{"all_reduce"}, 2 * others},
      {{"broadcast", "reduce", "send_recv"}, 1},
      {{"all_gather", "gather", "scatter", "reduce_scatter", "all_to_all", "all_gather_v",
        "gather_v", "scatter_v", "reduce_scatter_v", "all_to_all_v"},
       others}};
  for (const auto& entry : bus_factors) {
    for (const std::string& operation : entry.first) {
      CAPTURE(operation);
      const nlohmann::json rows = rows_of({operation, "-n", "3", "--sizes", "3K"});
      REQUIRE(rows.size() == 1);
      const auto field = [&](const char* name) { return rows[0].at(name).get<double>(); };
      CHECK(field("bytes") == 3072);
      CHECK(field("count") == 768);
      CHECK(field("wrong") == 0);
      CHECK(field("calls") >= 5);
      CHECK(field("min_us") <= field("median_us"));
      CHECK(field("median_us") <= field("max_us"));
      CHECK(field("algbw_gb_s") * field("median_us") == doctest::Approx(3.072).epsilon(1e-4));
      CHECK(field("busbw_gb_s") / field("algbw_gb_s") ==
            doctest::Approx(entry.second).epsilon(1e-4));
    }
  }
}

TEST_CASE("sizes are rounded to whole elements for each rank, and a barrier has none") {
  const auto bytes = [](const Words& arguments) {
    std::vector<int> all;
    for (const auto& row : rows_of(arguments)) all.push_back(row.at("bytes"));
    return all;
  };
  CHECK(bytes({"reduce_scatter", "-n", "3", "--type", "bfloat16", "--reduce", "avg", "--sizes",
               "0,1,100,1k"}) == std::vector{0, 6, 96, 1020});
  CHECK(bytes({"barrier"}) == std::vector{0});
}

TEST_CASE("the table says what was timed") {
  const test::Outcome outcome = bench({"all_reduce", "--sizes", "8,1K", "--reduce", "max"});
  INFO(outcome);
  CHECK(outcome.status == 0);
  CHECK(outcome.says("all_reduce (max) of float32 on 2 ranks"));
  CHECK(outcome.says("busbw GB/s"));
  CHECK(outcome.says(" 1024 "));
}

TEST_CASE("wrong results are counted, and fail the command") {
  const test::Outcome outcome = bench({"broadcast", "--sizes", "8,2M", "--json"}, "corrupt");
  INFO(outcome);
  CHECK(outcome.status == 1);
  CHECK(outcome.says("WRONG results"));
  const auto rows = nlohmann::json::parse(outcome.output.substr(0, outcome.output.find(']') + 1));
  CHECK(rows.at(0).at("wrong") == 0);
  CHECK(rows.at(1).at("wrong") > 0);
}

TEST_CASE("a request that cannot be timed is refused before any rank starts") {
  check_refused(bench({}), "OP is required");
  check_refused(bench({"allreduce"}), "all_reduce");
  check_refused(bench({"gather", "--type", "float"}), "float32");
  check_refused(bench({"reduce", "--reduce", "xor"}), "there is no xor of float32");
  check_refused(bench({"reduce", "-n", "257"}), "at most 256");
  check_refused(bench({"reduce", "--sizes", "1000000G"}), "do not fit");
  for (const char* sizes : {"8,,16", "1T", "K", "1.5M", "99999999999999999999"}) {
    check_refused(bench({"reduce", "--sizes", sizes}), "such as 8,1K,64M");
  }
  check_refused(bench({"reduce"}, "absent"), "absent");
  check_refused(test::rankwise_command({"bench", "reduce", "--backend", "sim"}), "not model time");
  check_refused(test::rankwise_command({"bench", "reduce", "--time", "soon"}), "such as 100ms");
}

// The examples with --bug, where each makes its user's original mistake.
#include <doctest/doctest.h>

#include <filesystem>
#include <nlohmann/json.hpp>
#include <set>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

#include "examples/examples.hpp"

namespace {

using Ranks = std::vector<int>;
using nlohmann::json;

struct Bug {
  std::string example;
  std::string kind;
  std::string op;
  std::set<Ranks> sides;  // for a mismatch on 4 ranks, those that agree with each other

  [[nodiscard]] std::string file() const { return "examples/" + example + ".cpp"; }

  /// The line that ends with the comment `marker`.
  [[nodiscard]] int line(const std::string& marker = "// bug") const {
    int number = 0;
    for (const std::string& text : rw::split(test::read_file(test::source(file())), '\n')) {
      ++number;
      if (text.ends_with(marker)) return number;
    }
    throw std::runtime_error("no line of " + file() + " ends with " + marker);
  }

  [[nodiscard]] std::string site(const std::string& marker = "// bug") const {
    return file() + ":" + std::to_string(line(marker));
  }
};

const Bug short_batch{"global_loss", "count-mismatch", "all_reduce", {{0, 1, 2}, {3}}};
const Bug unequal_lists{"ragged_gather", "count-mismatch", "all_gather", {{0}, {1}, {2}, {3}}};
const Bug wrong_type{"broadcast_into_empty", "dtype-mismatch", "broadcast", {{0}, {1, 2, 3}}};
const Bug uncleared{"uninitialized_accumulator", "uninitialized-data", "all_reduce", {}};
const Bug send_first{"send_ring", "deadlock", "send", {}};
const std::vector all_bugs{short_batch, unequal_lists, wrong_type, uncleared, send_first};

struct Diagnosis {
  test::Outcome outcome;
  std::string report;
};

Diagnosis simulate(const Bug& bug, const test::TempDir& folder) {
  const std::string path = folder / "report.json";
  std::filesystem::remove(path);
  const test::Outcome outcome = test::rankwise_command(
      {"sim", "-n", "4", "--report", path, test::example(bug.example), "--bug"});
  INFO(bug.example, ": ", outcome);
  REQUIRE(outcome.status == 1);
  return {outcome, test::read_file(path)};
}

void check_finding(const json& finding, const Bug& bug) {
  CHECK(finding.at("kind").get<std::string>() == bug.kind);
  CHECK(finding.at("severity").get<std::string>() == "error");
  std::set<Ranks> sides;
  std::set<int> named;
  for (const json& call : finding.at("calls")) {
    CHECK(call.at("op").get<std::string>() == bug.op);
    CHECK(call.at("file").get<std::string>() == bug.file());
    CHECK(call.at("line").get<int>() == bug.line());
    const auto ranks = call.at("ranks").get<Ranks>();
    sides.insert(ranks);
    named.insert(ranks.begin(), ranks.end());
  }
  CHECK(named == std::set{0, 1, 2, 3});
  if (!bug.sides.empty()) CHECK(sides == bug.sides);
}

bool names_ranks_at(const test::Outcome& outcome, const Ranks& ranks, const std::string& site) {
  return std::ranges::any_of(rw::split(outcome.output, '\n'), [&](const std::string& line) {
    return test::contains(line, rw::describe_ranks(ranks)) && test::contains(line, site);
  });
}

// Each thread spins until it is destroyed.
std::vector<std::jthread> occupy_cores() {
  std::vector<std::jthread> threads(std::clamp(std::thread::hardware_concurrency(), 2U, 64U));
  for (std::jthread& thread : threads) {
    thread = std::jthread([](const std::stop_token& stop) {
      while (!stop.stop_requested()) {
      }
    });
  }
  return threads;
}

}  // namespace

TEST_CASE("the simulator names each bug's kind, ranks and line, in JSON and in text") {
  const test::TempDir folder;
  for (const Bug& bug : all_bugs) {
    const Diagnosis diagnosis = simulate(bug, folder);
    INFO(bug.example, ": ", diagnosis.outcome, diagnosis.report);

    const json report = json::parse(diagnosis.report);
    CHECK(report.at("verdict").get<std::string>() == "bug");
    CHECK(report.at("ranks").get<int>() == 4);
    REQUIRE(report.at("findings").size() == 1);
    check_finding(report.at("findings").at(0), bug);

    CHECK(diagnosis.outcome.says("error[" + bug.kind + "]"));
    CHECK(diagnosis.outcome.says(bug.site()));
    for (const Ranks& side : bug.sides) CHECK(names_ranks_at(diagnosis.outcome, side, bug.site()));
  }
}

TEST_CASE("an uninitialized accumulator is traced to its allocation") {
  const Diagnosis diagnosis = simulate(uncleared, test::TempDir());
  INFO(diagnosis.outcome, diagnosis.report);
  const json origin = json::parse(diagnosis.report).at("findings").at(0).at("origin");
  CHECK(origin.at("file").get<std::string>() == uncleared.file());
  CHECK(origin.at("line").get<int>() == uncleared.line("// allocation"));
  CHECK(diagnosis.outcome.says(uncleared.site("// allocation")));
}

TEST_CASE("only with --keep-going do the int64 bytes land in the receivers' floats") {
  const std::string numbers = "1.4013e-45, 0.0000e+00, 2.8026e-45";
  CHECK_FALSE(simulate(wrong_type, test::TempDir()).outcome.says(numbers));

  const test::Outcome outcome = test::rankwise_command(
      {"sim", "-n", "4", "--keep-going", test::example(wrong_type.example), "--bug"});
  INFO(outcome);
  CHECK(outcome.status == 1);
  CHECK(outcome.says("error[dtype-mismatch]"));
  CHECK(test::lines_saying(outcome, "received " + numbers) == 3);
}

TEST_CASE("on Gloo, every rank gets a mismatch as the same finding" *
          doctest::skip(GLOO_BUILT == 0)) {
  for (const Bug& bug : {short_batch, unequal_lists, wrong_type}) {
    const test::Outcome outcome = test::rankwise_command(
        {"run", "-n", "4", "--backend", "gloo", test::example(bug.example), "--bug"});
    INFO(bug.example, ": ", outcome);
    CHECK(outcome.status == 1);
    CHECK(test::lines_saying(outcome, "error[" + bug.kind + "]") == 4);
    for (const Ranks& side : bug.sides) CHECK(names_ranks_at(outcome, side, bug.site()));
  }
}

TEST_CASE("each bug's JSON report is the same 20 times over, with the cores busy") {
  const test::TempDir folder;
  const std::vector<std::jthread> load = occupy_cores();
  for (const Bug& bug : all_bugs) {
    const std::string first = simulate(bug, folder).report;
    REQUIRE(test::contains(first, bug.kind));
    for (int run = 2; run <= 20; ++run) {
      INFO(bug.example, ", run ", run);
      REQUIRE(simulate(bug, folder).report == first);
    }
  }
}

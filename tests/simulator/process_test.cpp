// Whole programs under `rankwise sim`.
#include <nlohmann/json.hpp>

#include "simulator/simulating.hpp"

using namespace rankwise;
using nlohmann::json;

namespace {

using Words = std::vector<std::string>;

struct Run {
  test::Outcome outcome;
  json report;
};

std::string outline(const json& report) {
  sim::Report parsed;
  for (const json& entry : report.at("findings")) {
    Finding& finding = parsed.findings.emplace_back();
    finding.kind = parse_finding_kind(entry.at("kind").get<std::string>()).value();
    if (entry.at("severity") == "warning") finding.severity = Severity::warning;
    for (const json& call : entry.at("calls")) {
      finding.calls.push_back(
          {call.at("ranks"), call.at("op"), call.value("file", ""), call.value("line", 0), ""});
    }
    if (!entry.contains("origin")) continue;
    const json& origin = entry.at("origin");
    finding.origin = {origin.at("rank"), origin.at("file"), origin.at("line")};
  }
  return parsed.findings.empty() ? report.at("verdict").get<std::string>() : test::outline(parsed);
}

// Runs a script on two ranks, and checks the report's outline and the exit status.
Run expect(const std::string& expected, const Words& script, const Words& options = {}) {
  const test::TempDir folder;
  Words words{"sim", "-n", "2", "--report", folder / "report.json"};
  words.insert(words.end(), options.begin(), options.end());
  words.push_back(test::built("bin/tests/scripted_program"));
  words.insert(words.end(), script.begin(), script.end());
  const test::Outcome outcome = test::rankwise_command(words);
  INFO(script.front(), ": ", outcome);
  CHECK(outcome.status == (expected == "clean" ? 0 : expected == "inconclusive" ? 3 : 1));
  const json report = json::parse(test::read_file(folder / "report.json"));
  CHECK(outline(report) == expected);
  return {outcome, report};
}

}  // namespace

TEST_CASE("never-written memory from malloc and new is found, with the allocation's line") {
  for (const std::string script :
       {"malloc", "aligned_alloc", "memalign", "realloc", "new", "make_unique", "reserve"}) {
    expect("uninitialized-data 0,1@reduce from " + (KNOWS_HEAP_LINES ? script : "?"), {script});
  }
}

TEST_CASE("heap memory that was written is no finding, nor is the padding of a struct") {
  expect("clean", {"written_memory"});
}

TEST_CASE("a buffer that is freed in flight is found, and left alone") {
  for (const char* script : {"frees_small", "frees_large"}) {
#ifdef __SANITIZE_ADDRESS__
    // AddressSanitizer has a `delete` of its own, and reports the fault first.
    CHECK(expect("rank-failed 0,1@freed", {script}).outcome.says("heap-use-after-free"));
#else
    expect("write-in-flight 0,1@freed", {script});
#endif
  }
}

TEST_CASE("marking never overwrites what a program wrote") { expect("clean", {"uses_slack"}); }

TEST_CASE("threads may each drive a group") { expect("clean", {"thread_per_group"}); }

TEST_CASE("a deadlock is proved while another thread waits to join the blocked one") {
  CHECK(expect("deadlock 0@recv 1@recv", {"deadlock_in_thread"}).report.at("repeatable") == true);
}

TEST_CASE("a thread that sleeps may yet break a cycle") { expect("clean", {"late_thread"}); }

TEST_CASE("ranks may wait for each other through files") {
  const test::TempDir folder;
  expect("clean", {"waits_for_file", folder / "sent"});
}

TEST_CASE("a rank that sleeps is late, not missing, and --timeout shows where the ranks are") {
  const Run run = expect("inconclusive", {"sleeps_for_ever"}, {"--timeout", "3s"});
  CHECK(run.outcome.says("passed its --timeout of 3"));
  CHECK_FALSE(run.report.at("waiting").empty());  // how far they came depends on the machine
}

TEST_CASE("a signal, an exit status and an exception are each named ahead of their hang") {
  const std::string expected = "rank-failed 1@before; missing-rank 0@after 1@before";
  const auto message_of = [&](const std::string& ending) -> std::string {
    return expect(expected, {"ends_badly", ending}).report.at("findings").at(0).at("message");
  };
  CHECK(test::contains(message_of("signal"), "SIGKILL"));
  CHECK(test::contains(message_of("status"), "status 7"));
  CHECK(test::contains(message_of("exception"), "out of cheese"));
}

TEST_CASE("--stop-after ends an endless program as clean") {
  const json report = expect("clean", {"endless"}, {"--stop-after", "25"}).report;
  CHECK(report.at("stopped_early") == true);
  CHECK(report.at("operations") == 25);
}

TEST_CASE("--allow waives a finding at its allocation's line" * doctest::skip(!KNOWS_HEAP_LINES)) {
  const json found = expect("uninitialized-data 0,1@reduce from new", {"new"}).report;
  const std::string line = found.at("findings").at(0).at("origin").at("line").dump();
  const Words waiver{"--allow", "uninitialized-data@scripted_program.cpp:" + line};
  expect("clean", {"new"}, waiver);
  expect("uninitialized-data 0,1@reduce from malloc", {"malloc"}, waiver);
}

TEST_CASE("the model is the backend that the program asks for, or else --model") {
  const std::string deadlock = "deadlock 0@send 1@send";
  expect(deadlock, {"sends_first"});
  expect("clean", {"sends_first"}, {"--model", "ucx"});
  CHECK(expect("clean", {"sends_first", "UCX"}).report.at("model") == "ucx");
  expect(deadlock, {"sends_first", "gloo"}, {"--model", "ucx"});
}

TEST_CASE("two ranks may share a device, except on NCCL") {
  expect("device-mismatch 0,1@open", {"counts_polls", "one_device"});
  expect("clean", {"counts_polls", "one_device"}, {"--model", "gloo"});
}

TEST_CASE("--seed decides what test answers") {
  const auto polls_with = [](const std::string& seed) {
    const std::string output = expect("clean", {"counts_polls"}, {"--seed", seed}).outcome.output;
    return output.substr(0, output.find('\n'));
  };
  CHECK(polls_with("1") == polls_with("1"));
  CHECK(polls_with("1") != polls_with("2"));
}

TEST_CASE("docs/simulator.md describes every field of the JSON report") {
  const std::string page = test::read_file(test::source("docs/simulator.md"));
  const json report = expect("deadlock 0@send 1@send", {"sends_first"}).report;
  const json& finding = report.at("findings").at(0);
  for (const json* object : {&report, &finding, &finding.at("calls").at(0)}) {
    for (const auto& field : object->items()) {
      INFO(field.key());
      CHECK(test::contains(page, "`" + field.key() + "`"));
    }
  }
}

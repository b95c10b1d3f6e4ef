// Jobs of rank.cpp on each real backend, beside what the simulator says of the same program.
#include <doctest/doctest.h>

#include <filesystem>
#include <list>
#include <nlohmann/json.hpp>
#include <sstream>

#include "support/command.hpp"

namespace {

using nlohmann::json;
using test::Environment;
using test::Outcome;
using Words = std::vector<std::string>;

constexpr int ranks = 3;

Words backends(bool with_nccl = true) {
  Words found;
  for (const std::string name : {"gloo", "ucx", "nccl"}) {
    if (name == "nccl" && !with_nccl) continue;
    if (std::filesystem::exists(test::built("lib/rankwise/librankwise-" + name + ".so"))) {
      found.push_back(name);
    } else {
      MESSAGE("skipped on ", name, ", whose library is not installed");
    }
  }
  return found;
}

Words command(const std::string& backend, const std::string& job, const char* program) {
  Words words{test::built("bin/rankwise"), "run",       "-n",
              std::to_string(ranks),       "--backend", backend};
  if (backend == "nccl") words.emplace_back("--standin");
  words.insert(words.end(), {test::built(program), job});
  return words;
}

/// Jobs mostly sleep, so a test starts all of its own before it looks at any.
struct Job {
  Job(const std::string& backend_name, const std::string& job_name, Environment settings = {},
      const char* program = "bin/tests/watchdog_rank")
      : backend(backend_name), name(job_name), running(command(backend, name, program), [&] {
          settings.insert(settings.begin(), {{"RANKWISE_WATCHDOG", "200ms"},
                                             {"RANKWISE_TIMEOUT", "2m"},
                                             {"RANKWISE_RECORD_DIR", folder / "records"}});
          return settings;
        }()) {}

  std::string backend;
  std::string name;
  test::TempDir folder;
  test::Command running;
};

std::list<Job> start(const Words& on, const Words& names, const Environment& settings = {}) {
  std::list<Job> jobs;
  for (const std::string& backend : on) {
    for (const std::string& name : names) jobs.emplace_back(backend, name, settings);
  }
  return jobs;
}

Words lines_after(const Outcome& outcome, const std::string& mark) {
  Words found;
  std::istringstream output(outcome.output);
  for (std::string line; std::getline(output, line);) {
    const std::size_t at = line.find(mark);
    if (at != std::string::npos) found.push_back(line.substr(at + mark.size()));
  }
  return found;
}

// A report also quotes the source, and has notes on what the backend would do.
json essence(json finding) {
  finding.erase("notes");
  for (const char* list : {"calls", "agreed"}) {
    if (!finding.contains(list)) continue;
    for (json& call : finding[list]) call.erase("source");
  }
  return finding;
}

json first_finding(const Job& job, Words arguments) {
  const std::string report = job.folder / (arguments.front() + ".json");
  arguments.insert(arguments.begin() + 1, {"--report", report});
  const Outcome outcome = test::rankwise_command(arguments);
  INFO(outcome);
  REQUIRE(outcome.status == 1);
  return essence(json::parse(test::read_file(report))["findings"][0]);
}

// Whether the simulator has seen a rank's process end, or only its communicator, is down to timing.
json with_one_way_to_leave(json finding) {
  for (json& call : finding["calls"]) {
    if (call["op"] == "ended") call["op"] = "left the group";
  }
  return finding;
}

std::string place_of(const std::string& comment) {
  const std::string source = test::read_file(test::source("tests/watchdog/rank.cpp"));
  const auto before = source.substr(0, source.find(comment));
  return "rank.cpp:" + std::to_string(std::ranges::count(before, '\n') + 1);
}

void check_all_done(const Outcome& outcome) {
  CHECK(outcome.status == 0);
  CHECK(lines_after(outcome, " is done").size() == ranks);
  CHECK_FALSE(outcome.says("error["));
}

}  // namespace

TEST_CASE("a fault gives the simulator's finding on every rank, and again from the records") {
  const std::map<std::string, std::string> kinds{{"skips_and_leaves", "missing-rank"},
                                                 {"skips_and_goes_on", "op-mismatch"},
                                                 {"mismatches", "dtype-mismatch"},
                                                 {"sends_in_a_cycle", "deadlock"},
                                                 {"crosses_groups", "deadlock"}};
  Words names;
  for (const auto& [name, kind] : kinds) names.push_back(name);
  for (const std::string& backend : backends()) {
    for (Job& job : start({backend}, names)) {
      const Outcome outcome = job.running.finish();
      INFO(job.name, " on ", job.backend, ": ", outcome);
      const json expected = with_one_way_to_leave(
          first_finding(job, {"sim", "-n", std::to_string(ranks), "--model", job.backend,
                              test::built("bin/tests/watchdog_rank"), job.name}));
      CHECK(expected["kind"] == kinds.at(job.name));
      const Words live = lines_after(outcome, "finding: ");
      CHECK(live.size() == (job.name == "skips_and_leaves" ? ranks - 1 : ranks));
      for (const std::string& finding : live) {
        CHECK(with_one_way_to_leave(essence(json::parse(finding))) == expected);
      }
      CHECK(with_one_way_to_leave(first_finding(job, {"replay", job.folder / "records"})) ==
            expected);
    }
  }
}

TEST_CASE("a cycle of sends that a model would buffer is a deadlock, live and from the records") {
  for (Job& job : start(backends(false), {"sends_little_in_a_cycle"})) {
    const Outcome outcome = job.running.finish();
    INFO(job.backend, ": ", outcome);
    const json replayed = first_finding(job, {"replay", job.folder / "records"});
    CHECK(replayed["kind"] == "deadlock");
    const Words live = lines_after(outcome, "finding: ");
    CHECK(live.size() == ranks);
    for (const std::string& finding : live) CHECK(essence(json::parse(finding)) == replayed);
  }
}

TEST_CASE("a slow rank earns one warning, with its last line" * doctest::test_suite("slow") *
          doctest::skip()) {
  for (Job& job : start(backends(), {"is_slow"})) {
    const Outcome outcome = job.running.finish();
    INFO(job.backend, ": ", outcome);
    check_all_done(outcome);
    CHECK(lines_after(outcome, "in group \"world\" waits for rank 1").size() == 1);
    CHECK(outcome.says(place_of("the slow rank's last line") + "  running"));
  }
}

TEST_CASE("a timeout says who was missing, and where each rank is" * doctest::test_suite("slow") *
          doctest::skip()) {
  for (Job& job : start(backends(), {"times_out"}, {{"RANKWISE_TIMEOUT", "3s"}})) {
    const Outcome outcome = job.running.finish();
    INFO(job.backend, ": ", outcome);
    const Outcome errors{0, outcome.output.substr(outcome.output.find(" failed: "))};
    CHECK(errors.says("timed out after 3 s"));
    CHECK(errors.says("note: all_reduce #2 in group \"world\" waits for rank 1"));
    CHECK(errors.says(place_of("the absent rank's last line") + "  running"));
    CHECK(errors.says("262144 x float32, sum: waits for rank 1"));
  }
}

TEST_CASE("a cycle that a thread or a timed wait will break is no deadlock" *
          doctest::test_suite("slow") * doctest::skip()) {
  for (Job& job : start(backends(false), {"is_saved_by_a_thread", "polls_and_then_sends"})) {
    const Outcome outcome = job.running.finish();
    INFO(job.name, " on ", job.backend, ": ", outcome);
    check_all_done(outcome);
    CHECK(outcome.says("these ranks wait for each other, which is a deadlock unless"));
  }
}

TEST_CASE("correct programs whose ranks stand still at random get no finding" *
          doctest::test_suite("slow") * doctest::skip()) {
  const Environment eager{{"RANKWISE_WATCHDOG", "1ms"}, {"RANKWISE_RECORD_CALLS", "32"}};
  for (Job& job : start(backends(), {"runs_generated_programs"}, eager)) {
    const Outcome outcome = job.running.finish();
    INFO(job.backend, ": ", outcome);
    check_all_done(outcome);
    CHECK(outcome.says("rankwise: warning: "));  // so the watchdog did look
  }
}

TEST_CASE("on NCCL, what the program never asks about is printed") {
  if (!test::contains(backends().back(), "nccl")) return;
  const char* with_cuda = "bin/tests/watchdog_cuda_rank";
  Job last("nccl", "mismatches_last", {{"RANKWISE_WATCHDOG", "5s"}});
  Job unchecked("nccl", "mismatches_last", {{"RANKWISE_CHECKS", "0"}});
  Job blocked("nccl", "blocks_in_cuda", {}, with_cuda);
  Job captured("nccl", "captures_a_mismatch", {}, with_cuda);
  const auto check_prints = [](Job& job, const std::string& words) {
    const Outcome outcome = job.running.finish();
    INFO(job.name, ": ", outcome);
    CHECK(lines_after(outcome, "rankwise: error[" + words).size() == 1);
  };
  check_prints(last, "dtype-mismatch]: ranks disagree on the element type of broadcast #2");
  check_prints(blocked, "deadlock]: ranks 0-2 wait for each other");
  check_prints(captured, "reduce-op-mismatch]: ranks disagree on the reduction of all_reduce #2");
  check_all_done(unchecked.running.finish());
}

TEST_CASE("the watchdog can be turned off, and a malformed setting is refused" *
          doctest::test_suite("slow") * doctest::skip()) {
  const std::string backend = backends().front();
  Job off(backend, "sends_in_a_cycle", {{"RANKWISE_WATCHDOG", "0"}, {"RANKWISE_TIMEOUT", "2s"}});
  Job malformed(backend, "is_slow", {{"RANKWISE_WATCHDOG", "soon"}});
  const Outcome outcome = off.running.finish();
  INFO(outcome);
  CHECK((outcome.says("timed out after 2 s") && !outcome.says("waits for")));
  CHECK(malformed.running.finish().says("RANKWISE_WATCHDOG is \"soon\""));
}

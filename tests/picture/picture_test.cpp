// The lanes, the trace and the data of the page. test_page.py looks at the page in a browser.
#include <doctest/doctest.h>

#include <fstream>
#include <nlohmann/json.hpp>
#include <set>

#include "scenes.hpp"
#include "simulator/generated/program.hpp"
#include "support/command.hpp"

namespace {

using namespace rankwise;
using nlohmann::json;
using test::contains;
using test::run_scene;

json data_of(const std::string& page) {
  const std::string_view opening = "type=\"application/json\">";
  const std::size_t start = page.find(opening) + opening.size();
  return json::parse(page.substr(start, page.find("</script>", start) - start));
}

// Without the line numbers, which would tie the test to the layout of scenes.cpp.
std::string lanes_of(const sim::Report& report) {
  std::string text = report.text();
  const std::size_t start = text.find("\n\n") + 2;
  text = text.substr(start, text.find("\n\n", start) + 1 - start);
  for (std::size_t at = text.find(':'); at != std::string::npos; at = text.find(':', at + 1)) {
    text.replace(at + 1, 2, "LL");
  }
  return text;
}

bool is_plain(std::string_view text) {
  return !contains(text, "\x1b") && !contains(text, "\xc2\x9b") && !contains(text, "\x80\xae") &&
         !contains(text, "\xff") && !contains(text, "\nbug: \\");
}

void check_sound(const json& data, int ranks) {
  const auto column_at = [&](const json& lane, const json& cell) -> int {
    return data["lanes"].at(lane.get<std::size_t>())["cells"].at(cell.get<std::size_t>())[0];
  };
  std::multiset<int> seen;
  for (const json& lane : data["lanes"]) {
    for (const json& run : lane["ranks"]) {
      for (int rank = run[0]; rank <= run[1]; ++rank) seen.insert(rank);
    }
    int previous = -1;
    for (const json& cell : lane["cells"]) CHECK(cell[0] > std::exchange(previous, cell[0]));
    CHECK(previous < data["columns"]);
  }
  CHECK(std::ssize(seen) == ranks);
  CHECK(std::ssize(std::set(seen.begin(), seen.end())) == ranks);
  for (const char* kind : {"transfers", "waits"}) {
    for (const json& arrow : data[kind]) {
      CHECK(std::max(column_at(arrow[0], arrow[1]), column_at(arrow[2], arrow[3])) <
            data["columns"]);
    }
  }
}

}  // namespace

TEST_CASE("the lanes show who sends to whom in a deadlock") {
  CHECK(lanes_of(run_scene("ring", 3)) ==
        "  rank 0     all_reduce:LL -- all_reduce:LL -- [send>1:LL]\n"
        "               |                |\n"
        "  rank 1     all_reduce:LL -- all_reduce:LL -- [send>2:LL]\n"
        "               |                |\n"
        "  rank 2     all_reduce:LL -- all_reduce:LL -- [send>0:LL]\n");
}

TEST_CASE("the lanes fold ranks that agree, and fit a terminal") {
  const std::string lanes = lanes_of(run_scene("short_batch", 1024));
  CHECK(std::ranges::count(lanes, '\n') == 3);
  CHECK(lanes.starts_with("  ranks 0-1022  .. all_reduce:LL -- "));
  CHECK(lanes.ends_with(" -- [all_reduce:LL]\n"));
  CHECK(lanes.find('\n') <= 100);
}

TEST_CASE("a clean report has no lanes in its text") {
  CHECK(run_scene("clean", 4).text().starts_with("clean: "));
}

TEST_CASE("the error is drawn at the one call of a loop that it is about") {
  const auto program = [](Communicator& comm) {
    for (int step = 0; step < 9; ++step) {
      std::vector<float> values(4);
      comm.all_reduce(values, step == 4 && comm.rank() == 0 ? ReduceOp::max : ReduceOp::sum).wait();
    }
  };
  for (const bool keep_going : {false, true}) {
    const json data =
        data_of(sim::run({.ranks = 3, .keep_going = keep_going, .timeline = true}, program).html());
    CHECK(data["divergence"] == 4);
  }
}

TEST_CASE("a recv is drawn no earlier than its send, and collectives line up") {
  const json data = data_of(run_scene("pipeline", 4).html());
  const auto column = [&](std::size_t lane, std::size_t cell) {
    return data["lanes"][lane]["cells"][cell][0];
  };
  CHECK(data["transfers"].size() == 6);
  for (const json& arrow : data["transfers"]) {
    CHECK(arrow[2] == arrow[0].get<int>() + 1);
    CHECK(column(arrow[0], arrow[1]) <= column(arrow[2], arrow[3]));
  }
  for (const json& join : data["joins"]) {
    for (const json& spot : join) CHECK(column(spot[0], spot[1]) == column(join[0][0], join[0][1]));
  }
}

TEST_CASE("a long run keeps its latest calls, and says how many it forgot") {
  const json lane = data_of(run_scene("long_run", 2).html())["lanes"][1];
  CHECK(lane["cells"].size() == 1001);
  CHECK(lane["forgotten"] == 4000);
}

TEST_CASE("without a timeline the page still shows the finding") {
  const sim::Report report = sim::run({.ranks = 2}, [](Communicator& comm) {
    if (comm.rank() == 0) comm.barrier().wait();
  });
  const json data = data_of(report.html());
  CHECK(contains(data["findings"][0].get<std::string>(), "missing-rank"));
  CHECK(data["lanes"].size() == 2);
}

TEST_CASE("generated programs, sound or faulty, get a sound picture that repeats") {
  for (std::uint64_t seed = 0; seed < 60; ++seed) {
    CAPTURE(seed);
    generated::Program program = generated::correct_program(seed);
    generated::Random random(seed);
    const auto kind = static_cast<FindingKind>(seed % 6);
    const bool is_faulty = seed % 3 != 2 && generated::plant(kind, program, random);
    program.options.timeline = true;
    const auto run = [&] {
      return sim::run(program.options, [&](Communicator& comm) { perform(program, comm); });
    };
    const sim::Report report = run();
    const json data = data_of(report.html());
    check_sound(data, report.ranks);
    CHECK(data["divergence"].is_number() == is_faulty);
    CHECK(run().html() == report.html());
    CHECK(run().trace() == report.trace());
  }
}

TEST_CASE("the trace has a slice a call, none overlapping in a row, and a flow a message") {
  const json events = json::parse(run_scene("pipeline", 4).trace())["traceEvents"];
  std::map<std::string, int> counts;
  std::map<std::pair<int, int>, std::int64_t> ends;
  for (const json& event : events) {
    ++counts[event["ph"].get<std::string>() + ' ' + event["name"].get<std::string>()];
    if (event["ph"] != "X") continue;
    std::int64_t& end = ends[{event["pid"], event["tid"]}];
    CHECK(event["ts"] >= end);
    end = event["ts"].get<std::int64_t>() + event["dur"].get<std::int64_t>();
  }
  for (const char* name : {"X send", "X recv", "s message", "f message"}) CHECK(counts[name] == 6);
  for (const char* name : {"X all_reduce", "M thread_name"}) CHECK(counts[name] == 4);
}

TEST_CASE("users' text stays text in every output") {
  const test::TempDir folder;
  static std::string source;
  source = folder / "<b>\x1b[2J\n.cpp";
  std::ofstream(source) << test::hostile_text;
  const sim::Report report = run_scene("hostile", 2, source.c_str());
  REQUIRE(report == FindingKind::count_mismatch);
  for (const std::string& output : {report.text(), report.json(), report.html(), report.trace()}) {
    CHECK(contains(output, "onerror"));
    CHECK(is_plain(output));
  }
  CHECK_FALSE(contains(report.html(), "<img"));
  CHECK_FALSE(contains(report.html(), "<b>"));
}

TEST_CASE("a file that is no program is not quoted") {
  const test::TempDir folder;
  static std::string source;
  for (const auto& [name, is_quoted] : {std::pair{"notes.txt", false}, {"train.py", true}}) {
    source = folder / name;
    std::ofstream(source) << "swordfish\n";
    CHECK(contains(run_scene("hostile", 2, source.c_str()).html(), "swordfish") == is_quoted);
  }
}

TEST_CASE("the command writes the page and the trace") {
  const test::TempDir folder;
  const test::Outcome outcome = test::rankwise_command(
      {"sim", "-n", "3", "--html", folder / "page.html", "--trace", folder / "trace.json",
       test::built("bin/examples/send_ring"), "--bug"});
  INFO(outcome);
  CHECK(outcome.status == 1);
  CHECK(is_plain(outcome.output));
  CHECK(data_of(test::read_file(folder / "page.html"))["waits"].size() == 3);
  CHECK(json::parse(test::read_file(folder / "trace.json")).contains("traceEvents"));
}

TEST_CASE("the command draws lanes without being asked") {
  const test::Outcome outcome =
      test::rankwise_command({"sim", "-n", "4", test::built("bin/examples/global_loss"), "--bug"});
  INFO(outcome);
  CHECK(outcome.says("  rank 3        all_gather_v:"));
  CHECK(outcome.says(" -- [all_reduce:"));
}

TEST_CASE("outputs that would be lost are refused before the run") {
  const test::TempDir folder;
  const auto refusal = [&](std::vector<std::string> words) {
    words.insert(words.begin(), "sim");
    words.push_back(test::built("bin/examples/send_ring"));
    const test::Outcome outcome = test::rankwise_command(words);
    CHECK(outcome.status == 2);
    return outcome;
  };
  CHECK(refusal({"--html", folder / "absent/page.html"}).says("give --html a file"));
  CHECK(
      refusal({"--report", folder / "a", "--trace", folder / "./a"}).says("other than --report's"));
}

TEST_CASE("the report is in colour on a terminal, unless NO_COLOR is set") {
  const std::string command = "'" + test::built("bin/rankwise") + "' sim -n 2 '" +
                              test::built("bin/examples/send_ring") + "' --bug";
  const auto on_terminal = [&](const char* no_colour) {
    return test::run({"/usr/bin/script", "-qec", command, "/dev/null"},
                     {{"TERM", "xterm"}, {"NO_COLOR", no_colour}});
  };
  CHECK(on_terminal("").says("\x1b[1;31merror[deadlock]\x1b[0m: "));
  const test::Outcome plain = on_terminal("1");
  CHECK(plain.says("error[deadlock]: "));
  CHECK(is_plain(plain.output));
}

// The examples whose bug shows in only some schedules.
#include "rare_bugs/broadcast_as_barrier.hpp"
#include "rare_bugs/crossed_groups.hpp"
#include "rare_bugs/first_to_arrive.hpp"
#include "rare_bugs/halo_exchange.hpp"
#include "rare_bugs/out_of_chores.hpp"
#include "simulator/simulating.hpp"

using namespace rankwise;
using sim::Model;
using sim::Strategy;

namespace {

struct RareBug {
  std::string name;
  void (*function)(Communicator&, bool);
  Model model;
  FindingKind kind;
  std::size_t choices;  // the fewest that show it
  std::string words;

  [[nodiscard]] sim::Report run(sim::Options options, bool bug) const {
    options.model = model;
    return sim::run(options, [&](Communicator& comm) { function(comm, bug); });
  }
};

const std::vector<RareBug>& rare_bugs() {
  static const std::vector<RareBug> all{
      {"out_of_chores", example::out_of_chores, Model::nccl, FindingKind::read_before_wait, 5,
       "of this all_reduce #1 says not yet"},
      {"first_to_arrive", example::first_to_arrive, Model::gloo, FindingKind::rank_failed, 1,
       "wait_any sees this recv from rank 3 end first"},
      {"halo_exchange", example::halo_exchange, Model::ucx, FindingKind::deadlock, 2,
       "is not buffered, and waits for its recv"},
      {"broadcast_as_barrier", example::broadcast_as_barrier, Model::gloo, FindingKind::rank_failed,
       1, "ends on its root before all others have joined it"},
      {"crossed_groups", example::crossed_groups, Model::nccl, FindingKind::deadlock, 2,
       "the device starts this all_reduce #2 only after the all_reduce of group"}};
  return all;
}

void check_choices(const sim::Report& report, const RareBug& bug) {
  std::size_t choices = 0;
  for (const Finding::Call& choice : report.choices) {
    choices += choice.ranks.size();
    CHECK(test::label_at(choice.file, choice.line) == "bug");
    CHECK(test::contains(choice.detail, bug.words));
  }
  CHECK(choices == bug.choices);
  CHECK(test::contains(report.text(), bug.words));
}

}  // namespace

TEST_CASE("a plain run misses each rare bug, and every strategy finds it in 100 schedules") {
  for (const RareBug& bug : rare_bugs()) {
    INFO(bug.name);
    CHECK(bug.run({}, true) == sim::Verdict::clean);
    for (const Strategy strategy : {Strategy::random, Strategy::pct, Strategy::exhaustive}) {
      const sim::Report found = bug.run({.explore = 100, .strategy = strategy}, true);
      INFO(found);
      if (strategy == Strategy::exhaustive && bug.name == "out_of_chores") {
        CHECK_FALSE(found.exhausted);  // it needs more refusals of one test than are varied
        continue;
      }
      REQUIRE(found == bug.kind);
      check_choices(found, bug);
    }
  }
}

TEST_CASE("finding a rare bug in 100 schedules takes no lucky seed") {
  for (const RareBug& bug : rare_bugs()) {
    for (std::uint64_t seed = 1; seed <= 20; ++seed) {
      INFO(bug.name, ", seed ", seed);
      CHECK(bug.run({.seed = seed, .explore = 100}, true) == bug.kind);
    }
  }
}

TEST_CASE("the schedule of each rare bug repeats it 20 times of 20") {
  for (const RareBug& bug : rare_bugs()) {
    const sim::Report found = bug.run({.explore = 100}, true);
    INFO(bug.name, found);
    REQUIRE(test::contains(found.replay, ".schedule = \"" + found.schedule + '"'));
    for (int run = 0; run < 20; ++run) {
      const sim::Report again = bug.run({.schedule = found.schedule}, true);
      REQUIRE(again.findings == found.findings);
      REQUIRE(again.choices == found.choices);
      REQUIRE(again.replay == found.replay);
    }
  }
}

TEST_CASE("the fixed twin of each rare bug is clean over 1,000 schedules") {
  for (const RareBug& bug : rare_bugs()) {
    for (const Strategy strategy : {Strategy::random, Strategy::pct}) {
      const sim::Report report = bug.run({.explore = 1000, .strategy = strategy}, false);
      INFO(bug.name, report);
      CHECK(report == sim::Verdict::clean);
      CHECK(report.findings.empty());
      CHECK((report.schedules == 1000 || report.exhausted));
    }
  }
}

TEST_CASE("the command finds each rare bug too, and its replay line repeats it 20 times of 20") {
  const auto between = [](const std::string& text, const char* first, const char* last) {
    const std::size_t begin = text.find(first);
    REQUIRE(begin != std::string::npos);
    return text.substr(begin, text.find(last, begin) - begin);
  };
  for (const RareBug& bug : rare_bugs()) {
    const test::Outcome found = test::rankwise_command(
        {"sim", "-n", "4", "--model", std::string(to_string(bug.model)), "--explore", "100",
         test::built("bin/examples/rare_bugs"), bug.name, "--bug"});
    INFO(bug.name, ": ", found);
    REQUIRE(found.says(bug.words));
    const std::string replay = between(found.output, "sim -n 4", "\n");
    for (int run = 0; run < 20; ++run) {
      const test::Outcome again =
          test::run({"/bin/sh", "-c", "\"$0\" " + replay, test::built("bin/rankwise")});
      INFO(again);
      REQUIRE(again.status == 1);
      REQUIRE(between(again.output, "error[", "\nbug:") ==
              between(found.output, "error[", "\nbug:"));
    }
  }
}

TEST_CASE("the fixed twins also run as a program, on 1, 3 and 4 ranks") {
  for (const RareBug& bug : rare_bugs()) {
    for (const std::string ranks : {"1", "3", "4"}) {
      const test::Outcome outcome =
          test::rankwise_command({"sim", "-n", ranks, "--model", std::string(to_string(bug.model)),
                                  test::built("bin/examples/rare_bugs"), bug.name});
      INFO(bug.name, ": ", outcome);
      CHECK(outcome.status == 0);
      CHECK(outcome.says("ok on " + ranks + " ranks"));
    }
  }
}

TEST_CASE("pct finds a long ring that works only while its sends are buffered") {
  const auto ring = [](rankwise::Communicator& comm) {
    std::vector<float> values(4);
    comm.send(values, (comm.rank() + 1) % comm.size()).wait();
    comm.recv(values, (comm.rank() + comm.size() - 1) % comm.size()).wait();
  };
  const rankwise::sim::Options options{.ranks = 16,
                                       .model = rankwise::sim::Model::ucx,
                                       .explore = 100,
                                       .strategy = rankwise::sim::Strategy::pct};
  CHECK(rankwise::sim::run(options, ring) == rankwise::FindingKind::deadlock);
}

TEST_CASE("a schedule can take the place of explore, whatever the strategy") {
  const RareBug& bug = rare_bugs().back();
  const sim::Report found = bug.run({.explore = 100, .strategy = Strategy::pct}, true);
  CHECK(bug.run({.strategy = Strategy::pct, .schedule = found.schedule}, true) == bug.kind);
}

TEST_CASE("the collective that hangs is not among those that were agreed on before it") {
  const sim::Report found = rare_bugs().back().run({.explore = 100}, true);
  REQUIRE(found == FindingKind::deadlock);
  for (const Finding::Call& agreed : found.findings[0].agreed) CHECK(agreed.detail != "#2");
}

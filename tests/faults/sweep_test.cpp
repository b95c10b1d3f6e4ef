#include <doctest/doctest.h>

#include <random>
#include <set>

#include "rankwise/sim.hpp"
#include "support/command.hpp"
#include "training.hpp"

using namespace rankwise;
using test::contains;
using test::Flaw;

namespace {

sim::Report train(const sim::Options& options, Flaw flaw) {
  return sim::run(options, [flaw](Communicator& comm) { test::train(comm, flaw); });
}

// Random collectives and ring transfers on the world and on its halves, of which several may be
// pending. Every sum that ends must be right, and a rank stops at its first error.
void run_until_error(Communicator& world, std::uint64_t seed) {
  std::mt19937_64 random(seed);
  std::vector<std::vector<int>> buffers(12, {1});
  try {
    Communicator half = world.split(world.rank() % 2, 0).get();
    std::vector<std::tuple<Work, const int*, int>> pending;
    for (std::size_t i = 0; i < buffers.size(); i += 2) {
      Communicator& comm = random() % 2 == 0 ? world : half;
      Batch batch;
      const bool sums = random() % 2 == 0;
      if (sums) {
        batch.on(comm).all_reduce(buffers[i]);
      } else {
        batch.on(comm).send(buffers[i + 1], (comm.rank() + 1) % comm.size());
        batch.on(comm).recv(buffers[i], (comm.rank() + comm.size() - 1) % comm.size());
      }
      pending.emplace_back(batch.submit(), buffers[i].data(), sums ? comm.size() : 1);
      if (random() % 2 == 0 && i + 2 < buffers.size()) continue;
      for (auto& [work, value, expected] : pending) {
        work.wait();
        if (*value != expected) throw std::runtime_error("a wrong value was a success");
      }
      pending.clear();
    }
  } catch (const Error&) {
    return;
  }
}

}  // namespace

TEST_CASE("a sweep passes a correct recovery, with each fault of each rank at each operation") {
  const auto tried = [](const std::string& fault, sim::Model model) {
    const sim::Report report = train({.ranks = 4, .model = model, .faults = {fault}}, Flaw::none);
    CHECK(report == sim::Verdict::clean);
    return report.faults_tried;
  };
  for (const sim::Model model : {sim::Model::nccl, sim::Model::gloo, sim::Model::ucx}) {
    CHECK(tried("crash:*@*", model) == 4 * test::training_steps * 2);
    CHECK(tried("stall:*@*", model) == 4 * test::training_steps * 2);
    CHECK(tried("cut:*@*,midway", model) == 4 * test::training_steps);
    CHECK(tried("delay:2@*,for=15m", model) == test::training_steps);
    CHECK(tried("delay:*@2,for=1h", model) == 4);
  }
}

TEST_CASE("a sweep finds each planted flaw, and its fault repeats that alone") {
  const auto finds = [](Flaw flaw, std::vector<std::string> faults, FindingKind kind) {
    const sim::Report report = train({.ranks = 4, .faults = faults}, flaw);
    REQUIRE(report == kind);
    faults.back() = report.faults.back().op;
    CHECK(contains(report.replay, faults.back()));
    CHECK(train({.ranks = 4, .faults = faults}, flaw).findings == report.findings);
    CHECK(train({.ranks = 4, .faults = faults}, Flaw::none) == sim::Verdict::clean);
    return faults.back();
  };
  CHECK(finds(Flaw::trusts_own_step, {"crash:*@*"}, FindingKind::rank_failed) ==
        "crash:0@1,midway");
  CHECK(finds(Flaw::reuses_the_buffer, {"crash:*@*"}, FindingKind::read_before_wait) ==
        "crash:0@1");
  CHECK(finds(Flaw::expects_only_death, {"stall:*@*"}, FindingKind::rank_failed) == "stall:0@1");
  CHECK(finds(Flaw::recovers_once, {"crash:0@1", "crash:*@*"}, FindingKind::rank_failed) ==
        "crash:1@2");
}

TEST_CASE("a sweep counts each rank's own operations, and threads do not change its report") {
  const auto serves = [](Communicator& comm) {
    std::vector<int> value{0};
    try {
      if (comm.rank() != 0) comm.send(value, 0).wait();
      for (int peer = 1; peer < comm.size() && comm.rank() == 0; ++peer)
        comm.recv(value, peer).wait();
    } catch (const Error&) {
      return;
    }
  };
  const sim::Report report = sim::run({.ranks = 5, .faults = {"crash:*@*"}}, serves);
  CHECK(report == sim::Verdict::clean);
  CHECK(report.faults_tried == 2 * (4 + 4));
  CHECK(sim::run({.ranks = 5, .faults = {"crash:*@*"}, .threads = 3}, serves).json() ==
        report.json());
}

TEST_CASE("a sweep with a search finds a recovery that fails in only some schedules") {
  const auto program = [](Communicator& comm) {
    try {
      comm.barrier().wait();
    } catch (const Error&) {
      comm = comm.shrink();
      Work work = comm.barrier();
      const bool is_late = !work.test() && !work.test() && !work.test() && !work.test();
      work.wait();
      if (is_late) comm.barrier().wait();
    }
  };
  const sim::Report report =
      sim::run({.ranks = 3, .explore = 300, .faults = {"crash:*@*"}}, program);
  REQUIRE(report == FindingKind::missing_rank);
  CHECK(
      sim::run({.ranks = 3, .schedule = report.schedule, .faults = {report.faults[0].op}}, program)
          .findings == report.findings);
}

TEST_CASE("a sweep does not begin on a program that fails without it") {
  const sim::Report report = sim::run({.faults = {"crash:*@*"}}, [](Communicator& comm) {
    if (comm.rank() != 0) comm.barrier().wait();
  });
  CHECK(report == FindingKind::missing_rank);
  CHECK(!contains(report.replay, "crash"));
}

TEST_CASE(
    "no fault makes a correct program that stops at its first error hang or see a wrong value") {
  const std::array faults{"crash:*@*", "stall:*@*", "cut:*@*", "cut:1@*,to=*", "delay:*@*,for=11m"};
  for (std::uint64_t seed = 0; seed < 30; ++seed) {
    const sim::Options options{.ranks = 4 + static_cast<int>(seed % 2),
                               .model = static_cast<sim::Model>(seed % 3),
                               .seed = seed,
                               .explore = seed < 15 ? 0U : 2U,
                               .faults = {faults[seed % faults.size()]}};
    const sim::Report report =
        sim::run(options, [seed](Communicator& comm) { run_until_error(comm, seed); });
    CHECK(report == sim::Verdict::clean);
    CHECK(report.faults_tried >= 24);
  }
}

TEST_CASE("a search tries every way in which a fault midway can part the survivors") {
  for (const sim::Strategy strategy : {sim::Strategy::exhaustive, sim::Strategy::pct}) {
    std::set<int> ways;
    int finishers = 0;
    int survivors = 0;
    const auto program = [&](Communicator& comm) {
      comm.barrier().wait();
      try {
        comm.barrier().wait();
        finishers |= 1 << comm.rank();
      } catch (const Error& error) {
        if (error.status() != Status::peer_lost) throw;
      }
      if (++survivors % 3 == 0) ways.insert(std::exchange(finishers, 0));
    };
    const sim::Options options{
        .ranks = 4, .explore = 100, .strategy = strategy, .faults = {"crash:3@2,midway"}};
    CHECK(sim::run(options, program) == sim::Verdict::clean);
    CHECK(ways == std::set{1, 2, 3, 4, 5, 6});
  }
}

TEST_CASE("a waiver that only the swept runs use counts as used") {
  const sim::Report report =
      sim::run({.ranks = 2, .faults = {"crash:*@1"}, .allow = {"rank-failed"}},
               [](Communicator& comm) { comm.barrier().wait(); });
  CHECK(report == sim::Verdict::clean);
  CHECK(report.notes == std::vector<std::string>{"findings were waived by rank-failed"});
}

TEST_CASE("a limit on operations counts from the fault, and a sweep says that it was reached") {
  const sim::Options options{.ranks = 4, .faults = {"crash:*@*"}, .stop_after = 3};
  CHECK(train(options, Flaw::trusts_own_step) == FindingKind::rank_failed);
  const sim::Report cut_off =
      train({.ranks = 4, .faults = {"crash:*@*"}, .stop_after = 1}, Flaw::none);
  CHECK(cut_off == sim::Verdict::clean);
  CHECK(contains(cut_off.text(), "up to where runs were stopped"));
}

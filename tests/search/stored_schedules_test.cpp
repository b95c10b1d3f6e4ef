// Users paste schedules into their tests, so these texts must replay in every later version. If one
// is refused, the numbering of choices has changed: undo that, or read the old form too.
#include "rare_bugs/broadcast_as_barrier.hpp"
#include "rare_bugs/crossed_groups.hpp"
#include "rare_bugs/first_to_arrive.hpp"
#include "rare_bugs/halo_exchange.hpp"
#include "rare_bugs/out_of_chores.hpp"
#include "simulator/simulating.hpp"

using namespace rankwise;
using sim::Model;

namespace {

struct Stored {
  std::string name;
  void (*function)(Communicator&, bool);
  Model model;
  FindingKind kind;
  std::string schedule;
};

}  // namespace

TEST_CASE("a stored schedule of each kind of choice replays, on fibers and as processes") {
  const std::vector<Stored> all{
      {"out_of_chores", example::out_of_chores, Model::nccl, FindingKind::read_before_wait,
       "v1-14c8cbf2ff184-08afa56016-173ca6cf5b-5a857df415-6ec5b199f9-738fac2bd6"},
      {"first_to_arrive", example::first_to_arrive, Model::gloo, FindingKind::rank_failed,
       "v1-189005c3e841c-f6cf048546.2"},
      {"halo_exchange", example::halo_exchange, Model::ucx, FindingKind::deadlock,
       "v1-a29c124e8fa42-55119fb45d-ee680431a0"},
      {"broadcast_as_barrier", example::broadcast_as_barrier, Model::gloo, FindingKind::rank_failed,
       "v1-1890f5420beaa-1f35487d8a"},
      {"crossed_groups", example::crossed_groups, Model::nccl, FindingKind::deadlock,
       "v1-14c8fd6b15d60-c6f84d7857-fcceb2d46e"}};
  for (const Stored& stored : all) {
    INFO(stored.name);
    const auto program = [&](Communicator& comm) { stored.function(comm, true); };
    CHECK(sim::run({.ranks = 4, .model = stored.model, .schedule = stored.schedule}, program) ==
          stored.kind);

    const test::Outcome outcome = test::rankwise_command(
        {"sim", "-n", "4", "--model", std::string(to_string(stored.model)), "--schedule",
         stored.schedule, test::built("bin/examples/rare_bugs"), stored.name, "--bug"});
    INFO(outcome);
    CHECK(outcome.says("error[" + std::string(to_string(stored.kind)) + "]"));
  }
}

TEST_CASE("a stored schedule parts the survivors of a fault in the same way") {
  const auto program = [](Communicator& comm) {
    std::vector<int> one{1};
    try {
      comm.all_reduce(one).wait();
    } catch (const Error& error) {
      CHECK(error.status() == (comm.rank() == 0 ? Status::aborted : Status::peer_lost));
    }
  };
  const sim::Report report = sim::run(
      {.ranks = 4, .schedule = "v1-12179f65d02f7-68872feb76.2", .faults = {"crash:0@1,midway"}},
      program);
  REQUIRE(report.faults.size() == 1);
  CHECK(report.faults[0].detail ==
        "crashes midway through this all_reduce, which ends on rank 2 and not on ranks 1, 3");
}

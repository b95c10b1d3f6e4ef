// Shrinking and naming, with threads for the processes that live.
#include <array>
#include <csignal>
#include <latch>

#include "support/job.hpp"

namespace {

using namespace rankwise;
using test::check_fails;
using test::check_usable;

std::vector<int> members_of(const Communicator& comm) {
  std::vector<int> members(comm.size());
  for (int rank = 0; rank < comm.size(); ++rank) members[rank] = comm.world_rank(rank);
  return members;
}

/// The last process of `job`, which joins and then waits to be killed.
struct Victim {
  explicit Victim(const test::Job& job, const std::string& fate = "idles")
      : command({test::built("bin/tests/survivor"), folder.path(), "0", "0",
                 std::to_string(job.config.process_count - 1) + ":" + fate},
                {{"RANKWISE_BACKEND", job.config.backend},
                 {"RANKWISE_STORE", job.config.store_url},
                 {"WORLD_SIZE", std::to_string(job.config.process_count)},
                 {"RANK", std::to_string(job.config.process_count - 1)}}) {}

  void kill() const { ::kill(command.pid(), SIGKILL); }

  /// Whatever its status: sanitizers object to what UCX holds when a rank exits without closing.
  void await_exit() { command.finish(); }

  test::TempDir folder;
  test::Command command;
};

}  // namespace

TEST_CASE("ranks can leave one by one, and the rest shrink each time") {
  for (const char* backend : {"gloo", "ucx"}) {
    test::Job(backend, 4).run([](Communicator& comm) {
      const int own = comm.rank();
      std::vector members{0, 1, 2, 3};
      for (int leaver = 0; leaver < own; ++leaver) {
        Communicator old = std::move(comm);
        comm = old.shrink();
        members.erase(members.begin());
        CHECK(members_of(comm) == members);
        check_usable(comm);
        CHECK(test::error_of([&] { old.barrier().wait(); }));
        check_fails(Status::invalid_argument, "shrunk already", [&] { old = old.shrink(); });
        Communicator reversed = comm.split(0, -comm.rank()).get();
        CHECK(reversed.world_rank(0) == 3);
        check_usable(reversed);
      }
    });
  }
}

TEST_CASE("a rank that exits with status 0 fails no call that can do without it") {
  for (const char* backend : {"gloo", "ucx"}) {
    const test::Job job(backend, 3);
    Victim victim(job, "exits=0");
    job.run(
        [&](Communicator& comm) {
          int value = 0;
          if (comm.rank() == 0) {
            victim.await_exit();
            std::this_thread::sleep_for(std::chrono::milliseconds(500));  // for the news to arrive
            value = 7;
            comm.send({&value, 1}, 1).wait();
            comm.recv({&value, 1}, 1).wait();
          } else {
            comm.recv({&value, 1}, 0).wait();
            comm.send({&value, 1}, 0).wait();
          }
          CHECK(value == 7);
          check_fails(Status::peer_lost, "rank 2", [&] { comm.barrier().wait(); });
        },
        2);
  }
}

TEST_CASE("a rank that exits in the middle of a collective is named") {
  for (const char* backend : {"gloo", "ucx"}) {
    const test::Job job(backend, 2);
    Victim victim(job, "abandons");
    job.run(
        [&](Communicator& comm) {
          victim.await_exit();
          std::vector<float> values(100'000);
          check_fails(Status::peer_lost, "rank 1", [&] { comm.all_reduce(values).wait(); });
        },
        1);
  }
}

TEST_CASE("a death fails later calls of a rank that was idle, even between the living") {
  for (const char* backend : {"gloo", "ucx"}) {
    const test::Job job(backend, 3);
    const Victim victim(job);
    std::latch opened(2);
    job.run(
        [&](Communicator& comm) {
          opened.arrive_and_wait();
          if (comm.rank() == 0) victim.kill();
          int value = 0;
          const auto error = test::error_of([&] {
            comm.recv({&value, 1}, 1 - comm.rank()).wait();
          });
          REQUIRE(error);
          CHECK(error->lost_ranks() == std::vector{2});
          check_fails(Status::peer_lost, "rank 2", [&] { comm.send({&value, 1}, 0).wait(); });
          comm.abort();
          check_fails(Status::peer_lost, "rank 2", [&] { comm.barrier().wait(); });
        },
        /*count=*/2);
  }
}

TEST_CASE("a group without the dead rank lives on, and names it if a member then gives up") {
  for (const char* backend : {"gloo", "ucx"}) {
    const test::Job job(backend, 3);
    const Victim victim(job, "splits");
    std::latch split(2);
    job.run(
        [&](Communicator& world) {
          Communicator pair = world.split(0).get();
          split.arrive_and_wait();
          if (world.rank() == 0) victim.kill();
          check_fails(Status::peer_lost, "rank 2", [&] { world.barrier().wait(); });
          check_usable(pair);
          if (pair.rank() == 1) return;
          const auto error = test::error_of([&] { pair.barrier().wait(); });
          REQUIRE(error);
          CHECK(error->lost_ranks() == std::vector{2});
          CHECK(test::contains(error->what(), "rank 2 died"));
        },
        /*count=*/2);
  }
}

TEST_CASE("a death that a shrink has left behind is not blamed for what follows") {
  const test::Job job("gloo", 3);
  const Victim victim(job);
  std::latch opened(2);
  job.run(
      [&](Communicator& world) {
        opened.arrive_and_wait();
        if (world.rank() == 0) victim.kill();
        Communicator pair = world.shrink();
        check_usable(pair);
        if (pair.rank() == 1) return;
        const auto error = test::error_of([&] { pair.barrier().wait(); });
        REQUIRE(error);
        INFO(error->what());
        CHECK(test::contains(error->what(), "rank 1"));
        CHECK(error->lost_ranks().empty());
      },
      /*count=*/2);
}

TEST_CASE("one thread shrinks all the ranks that it drives") {
  for (const char* backend : {"gloo", "ucx"}) {
    test::Job job(backend, 2);
    const Victim victim(job);
    job.config.devices = {0, 1, 2};
    std::vector<Communicator> comms = open_all(job.config);
    victim.kill();
    comms.erase(comms.begin() + 1);
    comms = shrink_all(comms);
    std::array values{1, 2};
    Batch batch;
    for (int i = 0; i < 2; ++i) batch.on(comms[i]).all_reduce({&values[i], 1});
    batch.submit().wait();
    CHECK(values == std::array{3, 3});
    CHECK(members_of(comms[1]) == std::vector{0, 2});
    CHECK(comms[1].device() == 2);
  }
}

TEST_CASE("bad arguments to shrink are refused, and abort nothing") {
  std::vector<Communicator> comms(2);
  for (Communicator& comm : comms) comm = open({.backend = "gloo", .process_count = 1});
  check_fails(Status::invalid_argument, "different groups", [&] { comms = shrink_all(comms); });
  check_fails(Status::invalid_argument, "no communicator", [&] { comms = shrink_all({}); });
  check_fails(Status::invalid_argument, "null", [] { return Communicator().shrink(); });
  const std::array twice{comms[0].c_handle(), comms[0].c_handle()};
  std::array<rw_comm*, 2> shrunk{};
  check_fails(Status::invalid_argument, "twice",
              [&] { detail::check(rw_comm_shrink(twice.data(), 2, shrunk.data(), {})); });
  check_fails(Status::invalid_argument, "null",
              [&] { detail::check(rw_comm_shrink(twice.data(), 1, nullptr, {})); });
  check_usable(comms[0]);
  Communicator alone = comms[0].shrink();
  check_usable(alone);
}

// The watchdog ends it at once, unless a thread that it does not know might act, as a sanitizer's.
TEST_CASE("ranks in a deadlock can shrink and go on once it has been ended") {
  const test::Variable overdue("RANKWISE_WATCHDOG", "200ms");
  test::Job job("gloo", 3);
  job.config.timeout = std::chrono::seconds(8);
  job.run([](Communicator& comm) {
    int value = 0;
    const auto error = test::error_of([&] {
      comm.recv({&value, 1}, (comm.rank() + 1) % 3).wait();
    });
    REQUIRE(error);
    CHECK(error->lost_ranks().empty());
    comm = comm.shrink();
    CHECK(comm.size() == 3);
    check_usable(comm);
  });
}

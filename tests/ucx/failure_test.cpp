// Whatever goes wrong under UCX, every rank that survives gets an error that names the cause.
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <latch>
#include <sstream>
#include <thread>

#include "support/text.hpp"
#include "ucx_job.hpp"
#include "ucx_peer.hpp"

namespace {

using namespace rankwise;
using namespace std::chrono_literals;
using test::check_fails;
using test::Job;
using test::on_each_transport;

/// How many of the System V segments that a process made still exist.
int segments_made_by(int pid) {
  std::istringstream table(test::read_file("/proc/sysvipc/shm"));
  int count = 0;
  for (std::string line; std::getline(table, line);) {
    std::string skipped;
    int creator = 0;
    std::istringstream(line) >> skipped >> skipped >> skipped >> skipped >> creator;
    count += creator == pid ? 1 : 0;
  }
  return count;
}

/// Runs a shell script with shared memory of its own, whose limits it may set.
test::Outcome run_in_own_namespaces(const std::string& script, const test::Environment& variables) {
  return test::run({"/usr/bin/env", "unshare", "--map-root-user", "--mount", "--ipc", "sh", "-ec",
                    "mount -t tmpfs -o size=64m none /dev/shm; " + script},
                   variables);
}

/// Two processes that sum after `preparation`, and then a count of the shared memory that is left.
test::Outcome sum_after(const std::string& preparation) {
  const Job job("ucx", 2);
  return run_in_own_namespaces(
      preparation + R"(
        for index in 0 1; do ("$PEER" sum "$STORE" $index 2 || echo "status $?") & done; wait
        rm -f /dev/shm/filler
        echo "$(ls /dev/shm | wc -l) files and $(tail -n +2 /proc/sysvipc/shm | wc -l) segments")",
      {{"PEER", test::built("bin/tests/ucx_peer")}, {"STORE", job.config.store_url}});
}

}  // namespace

TEST_CASE("with checks on, a message of the wrong length is a mismatch, and the group lives on") {
  Job("ucx", 2).run([](Communicator& comm) {
    std::vector<int> data(comm.rank() == 0 ? 100 : 10, comm.rank());
    check_fails(Status::mismatch, "count-mismatch",
                [&] { (comm.rank() == 0 ? comm.send(data, 1) : comm.recv(data, 0)).wait(); });
    CHECK(data.front() == comm.rank());
    test::check_usable(comm);
  });
}

TEST_CASE("with checks off, every rank is told of a message longer or shorter than its recv") {
  on_each_transport([] {
    for (const std::size_t expected : {std::size_t{64}, test::long_bytes / 8}) {
      for (const std::size_t sent : {expected + 1, expected - 1}) {
        const std::string words = std::string(sent > expected ? "longer" : "shorter") +
                                  " than its recv of " + std::to_string(expected) +
                                  " bytes on rank 1";
        Job job("ucx", 3);
        job.config.checks = false;
        job.run([&](Communicator& comm) {
          std::vector<char> data(expected + 1, static_cast<char>(comm.rank()));
          const auto error = test::error_of([&] {
            if (comm.rank() == 0) comm.send({data.data(), sent}, 1).wait();
            if (comm.rank() == 1) comm.recv({data.data(), expected}, 0).wait();
            comm.barrier().wait();
          });
          const std::string message = error ? error->what() : "no error";
          INFO("rank ", comm.rank(), ": ", message, "; expected: ", words);
          CHECK(test::contains(message, words));
          CHECK(data.back() == comm.rank());
        });
      }
    }
  });
}

TEST_CASE("with no usable transport, opening fails on every rank and says what to set") {
  for (const char* transports : {"no_such_transport", "self"}) {
    const test::Variable allowed("UCX_TLS", transports);
    const Job job("ucx", 2);
    test::Command peer = test::start_last_process(job, "sum");
    check_fails(Status::setup, "no usable transport", [&] { static_cast<void>(job.open(0)); });
    const test::Outcome outcome = peer.finish();
    INFO(outcome);
    CHECK(outcome.status == 1);
    CHECK(outcome.says("no usable transport"));
    CHECK(outcome.says("unset UCX_TLS"));
  }
}

TEST_CASE("a rank that is short of descriptors is named on every rank, with the limit to raise") {
  const Job job("ucx", 2);
  test::Command peer({"sh", "-c", R"(ulimit -n 30; exec "$0" sum "$1" 1 2)",
                      test::built("bin/tests/ucx_peer"), job.config.store_url});
  check_fails(Status::setup, "on rank 1, the UCX plugin cannot open a descriptor",
              [&] { static_cast<void>(job.open(0)); });
  CHECK(peer.finish().says("raise `ulimit -n`"));
}

TEST_CASE("an unknown network interface is refused, with the ones that exist") {
  const test::Variable name("RANKWISE_INTERFACE", "absent0");
  check_fails(Status::setup, "set RANKWISE_INTERFACE to one of: lo",
              [] { static_cast<void>(Job("ucx", 1).open(0)); });
}

TEST_CASE("when shared memory runs out, every rank says so and none is left behind") {
  if (run_in_own_namespaces("echo 1 > /proc/sys/kernel/shmmax", {}).status != 0) {
    MESSAGE("skipped: this user cannot make mount and IPC namespaces with `unshare`");
    return;
  }
  // From almost no room, through room for UCX's queues but not the core's regions, to enough.
  for (const int kibibytes : {500, 9000, 17000}) {
    const std::string room = std::to_string(kibibytes);
    for (const std::string& preparation :
         {"export UCX_TLS=posix,tcp; fallocate -l $((65536 - " + room + "))k /dev/shm/filler",
          "echo $((" + room + " * 1024 / $(getconf PAGESIZE))) > /proc/sys/kernel/shmall"}) {
      const test::Outcome outcome = sum_after(preparation);
      INFO(preparation, ": ", outcome);
      CHECK(outcome.says("0 files and 0 segments"));
      if (kibibytes > 500 && !outcome.says("status")) {
        CHECK(outcome.says("the sum is 2"));
        continue;
      }
      CHECK(outcome.says("process 0 failed"));
      CHECK(outcome.says("process 1 failed"));
      CHECK(outcome.says("raise the System V limits"));
      CHECK(outcome.says("enlarge /dev/shm"));
    }
  }
  // By default /dev/shm is not used.
  CHECK(sum_after("fallocate -l 64m /dev/shm/filler").says("the sum is 2"));
}

TEST_CASE("every survivor names a peer that is killed in a collective, and its memory is freed") {
  std::signal(SIGPIPE, SIG_DFL);  // so that one would end this program
  on_each_transport([] {
    for (const auto head_start : {0ms, 3ms}) {
      const Job job("ucx", 3);
      test::Command victim = test::start_last_process(job, "reduce");
      const int pid = victim.pid();
      job.run(
          [&](Communicator& comm) {
            std::vector<char> data(test::long_bytes);
            check_fails(Status::peer_lost, "rank 2", [&] {
              for (int step = 0;; ++step) {
                Work work = comm.all_reduce(data);
                if (comm.rank() == 0 && step == 1) {
                  static_cast<void>(work.wait_for(head_start));
                  kill(pid, SIGKILL);
                }
                work.wait();
              }
            });
            check_fails(Status::peer_lost, "crashed, was killed", [&] { comm.barrier().wait(); });
          },
          /*count=*/2);
      victim.finish();
      CHECK(segments_made_by(pid) == 0);
    }
  });
}

TEST_CASE("a peer that is killed during a split is named without waiting for it to connect") {
  for (const auto delay : {1ms, 4ms, 9ms, 16ms}) {
    const Job job("ucx", 2);
    const test::Command victim = test::start_last_process(job, "regroup");
    Communicator comm = job.open(0);
    const std::jthread killer([&] {
      std::this_thread::sleep_for(delay);
      kill(victim.pid(), SIGKILL);
    });
    check_fails(Status::peer_lost, "rank 1", [&] {
      while (true) comm.split(0).get().barrier().wait();
    });
  }
}

TEST_CASE("splitting until descriptors run out ends in that error, whatever the limit") {
  for (const char* limit : {"21", "38", "44", "64", "101"}) {
    const Job job("ucx", 2);
    const test::Outcome outcome = test::run(
        {"/bin/sh", "-c",
         R"(ulimit -n "$LIMIT"; for i in 0 1; do "$PEER" split "$STORE" $i 2 & done; wait)"},
        {{"LIMIT", limit},
         {"PEER", test::built("bin/tests/ucx_peer")},
         {"STORE", job.config.store_url}});
    INFO(limit, ": ", outcome);
    CHECK(outcome.says("process 0 failed"));
    CHECK(outcome.says("process 1 failed"));
    for (const std::string_view line : rw::split(outcome.output, '\n')) {
      CHECK((line.empty() || test::contains(line, "raise `ulimit -n`")));
    }
  }
}

TEST_CASE("a send or a recv fails when its peer is killed in the middle of it") {
  on_each_transport([] {
    for (const bool sends : {true, false}) {
      Job job("ucx", 2);
      job.config.checks = false;  // so that the data is what is under way
      const test::Command victim = test::start_last_process(job, sends ? "recv" : "send");
      Communicator comm = job.open(0);
      std::vector<char> data(test::long_bytes);
      check_fails(Status::peer_lost, "rank 1", [&] {
        for (int step = 0;; ++step) {
          Work work = sends ? comm.send(data, 1) : comm.recv(data, 1);
          if (step == 1) kill(victim.pid(), SIGKILL);
          work.wait();
        }
      });
    }
  });
}

TEST_CASE("a peer that exits without closing is named, though nothing has reaped it") {
  on_each_transport([] {
    const Job job("ucx", 2);
    const test::Command peer = test::start_last_process(job, "exit");
    check_fails(Status::peer_lost, "rank 1", [&] { job.open(0).barrier().wait(); });
  });
}

TEST_CASE("a rank that waits on a live peer learns who left first") {
  on_each_transport([] {
    Job("ucx", 3).run([](Communicator& comm) {
      int token = 0;
      if (comm.rank() == 2) return;
      check_fails(Status::peer_lost, "rank 2 closed", [&] {
        comm.recv({&token, 1}, comm.rank() + 1).wait();
      });
    });
  });
}

TEST_CASE("abort ends the waits of every rank") {
  on_each_transport([] {
    std::latch waiting(2);
    std::latch ended(3);
    Job("ucx", 3).run([&](Communicator& comm) {
      std::vector<float> data(1 << 18);
      if (comm.rank() < 2) {
        Work work = comm.all_reduce(data);
        waiting.arrive_and_wait();
        if (comm.rank() == 0) comm.abort();
        check_fails(comm.rank() == 0 ? Status::aborted : Status::peer_lost,
                    comm.rank() == 0 ? "aborted" : "rank 0 aborted", [&] { work.wait(); });
      }
      ended.arrive_and_wait();  // so that no rank learns of it by another's closing
    });
  });
}

TEST_CASE("a child forked beside an open communicator is refused one, and disturbs nothing") {
  Job("ucx", 1).run([](Communicator& comm) {
    const pid_t child = fork();
    if (child == 0) {
      const auto error =
          test::error_of([] { static_cast<void>(open({.backend = "ucx", .process_count = 1})); });
      _exit(error && test::contains(error->what(), "fork before opening") ? 0 : 1);
    }
    int status = -1;
    waitpid(child, &status, 0);
    CHECK(status == 0);
    test::check_usable(comm);
  });
}

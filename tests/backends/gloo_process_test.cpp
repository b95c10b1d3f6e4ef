// Gloo when a real process dies, exits or forks.
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "gloo_job.hpp"
#include "gloo_peer.hpp"

namespace {

using namespace rankwise;
using test::check_fails;
using test::GlooJob;

test::Command start_last_process(const GlooJob& job, const std::string& part) {
  return test::Command({test::built("bin/tests/gloo_peer"), job.config.store_url,
                        std::to_string(job.config.process_count), part});
}

std::vector<Communicator> open_two_ranks() {
  return open_all({.backend = "gloo",
                   .process_count = 1,
                   .devices = {0, 1},
                   .timeout = std::chrono::minutes(2)});
}

bool can_sum(std::vector<Communicator>& comms) {
  std::array values{1, 2};
  Batch batch;
  for (std::size_t i = 0; i < comms.size(); ++i) batch.on(comms[i]).all_reduce({&values[i], 1});
  batch.submit().wait();
  return values == std::array{3, 3};
}

/// The exit status of a forked child that returns from `body`.
int status_of_fork(const std::function<int()>& body) {
  const pid_t child = fork();
  if (child == 0) {
    try {
      _exit(body());
    } catch (...) {
      _exit(100);
    }
  }
  int status = -1;
  waitpid(child, &status, 0);
  return status;
}

}  // namespace

TEST_CASE("every survivor names a peer that is killed while data flows") {
  std::signal(SIGPIPE, SIG_DFL);  // so that one would end this program
  for (int fatal_step = 0; fatal_step < 12; ++fatal_step) {
    const GlooJob job(4);
    const test::Command victim = start_last_process(job, "stream");
    job.run(
        [&](Communicator& comm) {
          std::vector<char> data(test::streamed_bytes);
          test::check_fails(Status::peer_lost, "lost the connection to rank 3", [&] {
            for (int step = 0;; ++step) {
              Work work = comm.all_reduce(data);
              if (comm.rank() == 0 && step == 1 + fatal_step / 4) {
                // Each run lets the operation get further.
                static_cast<void>(work.wait_for(std::chrono::milliseconds(2 * (fatal_step % 4))));
                kill(victim.pid(), SIGKILL);
              }
              work.wait();
            }
          });
          check_fails(Status::peer_lost, "rank 3", [&] { comm.barrier().wait(); });
        },
        /*count=*/3);
  }
}

TEST_CASE("a send that is under way fails when its receiver is killed, or on abort") {
  bool aborts = false;
  SUBCASE("killed") {}
  SUBCASE("aborted") { aborts = true; }
  GlooJob job(3);
  job.config.checks = false;  // or the stopped receiver would hold up the send's signature
  test::Command victim = start_last_process(job, "receive");
  job.run(
      [&](Communicator& comm) {
        int token = 0;
        comm.barrier().wait();
        if (comm.rank() == 1) return comm.recv({&token, 1}, 0).wait();
        victim.await_output("receiving");
        kill(victim.pid(), SIGSTOP);
        siginfo_t stopped{};
        waitid(P_PID, victim.pid(), &stopped, WSTOPPED);
        const std::vector<char> data(test::stalling_bytes);
        Work stalled = comm.send(data, 2);
        comm.send({&token, 1}, 1).wait();  // transfers start in order, so the first one has
        if (aborts) {
          comm.abort();
          check_fails(Status::aborted, "aborted", [&] { stalled.wait(); });
        } else {
          kill(victim.pid(), SIGKILL);
          check_fails(Status::peer_lost, "rank 2", [&] { stalled.wait(); });
        }
      },
      /*count=*/2);
}

TEST_CASE("a peer that exits early is named, with what to do") {
  const GlooJob job(3);
  test::Command peer = start_last_process(job, "exit");
  job.run(
      [](Communicator& comm) {
        check_fails(Status::peer_lost,
                    "rank 2: its process crashed, was killed or exited early; see that rank's",
                    [&] { comm.barrier().wait(); });
      },
      /*count=*/2);
  CHECK(peer.finish().status == 0);
}

TEST_CASE("what a process sent just before it exited arrives") {
  for (int round = 0; round < 10; ++round) {
    const GlooJob job(2);
    test::Command peer = start_last_process(job, "send-and-exit");
    Communicator comm = job.open(0);
    std::vector<char> data(test::streamed_bytes);
    comm.recv(data, 1).wait();
    CHECK(data.back() == 1);
    CHECK(peer.finish().status == 0);
  }
}

TEST_CASE("a forked child can neither use nor disturb its parent's ranks, and can open its own") {
  std::vector<Communicator> comms = open_two_ranks();
  CHECK(status_of_fork([&] {
          if (!test::error_of([&] { comms[0].barrier().wait(); })) return 1;
          comms[0].abort();
          comms.clear();
          comms = open_two_ranks();
          return can_sum(comms) ? 0 : 2;
        }) == 0);
  CHECK(can_sum(comms));
}

TEST_CASE("peers notice a rank leave although a forked child keeps its sockets open") {
  std::vector<Communicator> comms = open_two_ranks();
  const pid_t child = fork();
  REQUIRE(child >= 0);
  if (child == 0) _exit(pause());
  comms[1] = {};
  check_fails(Status::peer_lost, "rank 1 closed", [&] { comms[0].barrier().wait(); });
  kill(child, SIGKILL);
  waitpid(child, nullptr, 0);
}

TEST_CASE("signal handlers and the caller's signal mask are left alone") {
  const auto signal_state = [] {
    sigset_t mask;
    pthread_sigmask(SIG_SETMASK, nullptr, &mask);
    std::vector<std::pair<void (*)(int), int>> state;
    for (int number = 1; number < 32; ++number) {
      struct sigaction action {};
      sigaction(number, nullptr, &action);
      state.emplace_back(action.sa_handler, sigismember(&mask, number));
    }
    return state;
  };
  const auto before = signal_state();
  GlooJob(2).run([&](Communicator& comm) {
    test::check_usable(comm);
    CHECK(signal_state() == before);
    comm = {};
    CHECK(signal_state() == before);
  });
}

// UCX as a guest in its host program: it works in the background, sleeps, and changes nothing.
#include <sys/wait.h>

#include <csignal>
#include <ctime>
#include <filesystem>
#include <latch>

#include "ucx_job.hpp"
#include "ucx_peer.hpp"

using namespace rankwise;
using namespace std::chrono_literals;
using test::Job;
using test::on_each_transport;

TEST_CASE("loading UCX leaves signal handlers, the signal mask and the environment alone") {
  const Job job("ucx", 2);
  test::Command peer = test::start_last_process(job, "sum");
  std::vector<char> data(test::long_bytes, 1);
  job.open(0).all_reduce(data).wait();
  const test::Outcome outcome = peer.finish();
  INFO(outcome);
  CHECK(outcome.status == 0);
  CHECK(outcome.output == "the sum is 2\nthe host is as it was\n");
}

TEST_CASE("transfers and collectives move while their caller is away") {
  on_each_transport([] {
    std::latch other_is_done(1);
    Job("ucx", 2).run([&](Communicator& comm) {
      const std::vector<char> sent(test::long_bytes, static_cast<char>(comm.rank() + 1));
      std::vector<char> received(sent.size());
      std::vector<char> sum(sent.size());
      Batch batch;
      batch.on(comm).send(sent, 1 - comm.rank());
      batch.on(comm).recv(received, 1 - comm.rank());
      Work swap = batch.submit();
      Work reduction = comm.all_reduce(sent, sum);
      if (comm.rank() == 0) other_is_done.wait();
      swap.wait();
      reduction.wait();
      if (comm.rank() == 1) other_is_done.count_down();
      CHECK(received.back() == 2 - comm.rank());
      CHECK(sum.back() == 3);
    });
  });
}

TEST_CASE("a rank that waits for a late peer leaves its core to others") {
  on_each_transport([] {
    const Job job("ucx", 2);
    test::Command peer = test::start_last_process(job, "reduce");
    Communicator comm = job.open(0);
    std::vector<char> data(test::long_bytes);
    comm.all_reduce(data).wait();
    kill(peer.pid(), SIGSTOP);
    siginfo_t stopped{};
    waitid(P_PID, peer.pid(), &stopped, WSTOPPED);
    Work reduction = comm.all_reduce(data);
    std::vector<Work> sends;  // enough to fill the peer's queue
    for (std::uint32_t tag = 0; tag < 300; ++tag) {
      sends.push_back(comm.send({data.data(), 0}, 1, {.tag = tag}));
    }
    const std::clock_t before = std::clock();
    CHECK_FALSE(reduction.wait_for(300ms));
    CHECK(std::clock() - before < CLOCKS_PER_SEC / 10);
    kill(peer.pid(), SIGKILL);
    for (Work& send : sends) CHECK(test::error_of([&] { send.wait(); }));
    CHECK(test::error_of([&] { reduction.wait(); }));
  });
}

TEST_CASE("messages pair by tag, and in order within one") {
  on_each_transport([] {
    Job job("ucx", 2);
    job.config.checks = false;  // so that UCX does the pairing
    job.run([](Communicator& comm) {
      constexpr int count = 12;
      std::vector<std::vector<int>> messages(count);
      std::vector<Work> works;
      for (int i = 0; i < count; ++i) {
        messages[i].assign(i % 2 == 0 ? 100'000 : 1, comm.rank() == 0 ? i : -1);
      }
      for (int turn = 0; turn < count; ++turn) {
        const int i = comm.rank() == 0 ? turn : 2 - turn / 4 + turn % 4 * 3;
        const auto tag = static_cast<std::uint32_t>(i % 3);
        works.push_back(comm.rank() == 0 ? comm.send(messages[i], 1, {.tag = tag})
                                         : comm.recv(messages[i], 0, {.tag = tag}));
      }
      for (Work& work : works) work.wait();
      for (int i = 0; i < count; ++i) CHECK(messages[i].back() == i);
    });
  });
}

TEST_CASE("a rank that closes as soon as it is done fails no slower peer") {
  on_each_transport([] {
    for (int round = 0; round < 8; ++round) {
      Job job("ucx", 3);
      job.config.checks = round % 2 == 0;
      job.run([round](Communicator& comm) {
        if (round < 2) return;
        std::vector<int> data(round % 4 < 2 ? 3 : 500'000, comm.rank());
        comm.broadcast(data, round % 3).wait();
        comm = {};
        CHECK(data.back() == round % 3);
      });
    }
  });
}

TEST_CASE("several groups live at once, and closing them leaves no descriptor open") {
  const auto entries = [](const char* folder) {
    return std::distance(std::filesystem::directory_iterator(folder), {});
  };
  const auto descriptors = entries("/proc/self/fd");
  Job("ucx", 3).run([](Communicator& comm) {
    std::vector<Communicator> groups(4);
    for (int i = 0; i < 4; ++i) groups[i] = comm.split(comm.rank() == i ? 1 : 0).get();
    for (Communicator& group : groups) test::check_usable(group);
  });
  CHECK(entries("/proc/self/fd") == descriptors);
}

TEST_CASE("a rank joins from a container that shares the host's memory but not its process ids") {
  std::vector<std::string> words{"/usr/bin/env", "unshare",      "--map-root-user",
                                 "--pid",        "--kill-child", "--mount-proc",
                                 "true"};
  if (test::run(words).status != 0) {
    MESSAGE("skipped: this user cannot make a PID namespace with `unshare`");
    return;
  }
  const Job job("ucx", 3);
  words.back() = test::built("bin/tests/ucx_peer");
  words.insert(words.end(), {"sum", job.config.store_url, "2", "3"});
  test::Command contained(words);
  job.run(
      [](Communicator& comm) {
        std::vector<char> data(test::long_bytes, 1);
        comm.all_reduce(data).wait();
        CHECK(data.back() == 3);
      },
      /*count=*/2);
  const test::Outcome outcome = contained.finish();
  INFO(outcome);
  CHECK(outcome.says("the sum is 3"));
}

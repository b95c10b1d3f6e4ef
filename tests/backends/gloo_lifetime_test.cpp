// Gloo's groups from opening to closing, with threads as the processes.
#include <algorithm>
#include <filesystem>
#include <latch>
#include <map>

#include "gloo_job.hpp"

namespace {

using namespace rankwise;
using test::check_fails;
using test::GlooJob;

/// Serves one process, whose joining reads only what it has written.
class StoreThatLosesAddresses : public Store {
 public:
  void set(const std::string& key, std::string_view value) override {
    if (!is_address(key)) values_[key] = value;
  }

  std::optional<std::string> get(const std::string& key,
                                 std::chrono::nanoseconds timeout) override {
    if (!is_address(key) && values_.contains(key)) return values_[key];
    CHECK(timeout <= std::chrono::milliseconds(300));
    return std::nullopt;
  }

  std::int64_t add(const std::string& key, std::int64_t amount) override {
    return counters_[key] += amount;
  }

 private:
  static bool is_address(const std::string& key) { return test::contains(key, "group/"); }

  std::map<std::string, std::string> values_;
  std::map<std::string, std::int64_t> counters_;
};

std::ptrdiff_t open_descriptors() {
  return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
}

}  // namespace

TEST_CASE("a timeout ends the waiting rank, and the late one is told who gave up") {
  const GlooJob job(2);
  std::latch gave_up(1);
  std::thread late([&] {
    Communicator comm = job.open(1);
    gave_up.wait();
    check_fails(Status::peer_lost, "rank 0 aborted", [&] { comm.barrier().wait(); });
  });
  Config impatient = job.config;
  impatient.timeout = std::chrono::milliseconds(200);
  Communicator comm = open(impatient);
  check_fails(Status::timeout, "RANKWISE_TIMEOUT", [&] { comm.barrier().wait(); });
  gave_up.count_down();
  late.join();
}

TEST_CASE("abort from another thread ends the waits of every rank") {
  GlooJob job(3);
  SUBCASE("while signatures are compared") {}
  SUBCASE("inside Gloo's collective") { job.config.checks = false; }
  std::latch waiting(2);
  std::latch ended(3);
  job.run([&](Communicator& comm) {
    std::vector<float> data(1 << 18);
    if (comm.rank() < 2) {
      Work work = comm.all_reduce(data);
      waiting.arrive_and_wait();
      if (comm.rank() == 0) {
        std::thread aborter([&] { comm.abort(); });
        check_fails(Status::aborted, "aborted", [&] { work.wait(); });
        aborter.join();
      } else {
        check_fails(Status::peer_lost, "rank 0 aborted", [&] { work.wait(); });
      }
    }
    ended.arrive_and_wait();  // so that no rank learns of it by another's closing
  });
}

TEST_CASE("a rank that waits on a live peer learns who was lost first") {
  GlooJob(4).run([](Communicator& comm) {
    int token = 0;
    if (comm.rank() == 3) return;
    check_fails(Status::peer_lost, "rank 3 closed", [&] {
      comm.recv({&token, 1}, comm.rank() + 1).wait();
    });
  });
}

TEST_CASE("a lost member of a smaller group is named by its rank in the job") {
  GlooJob(3).run([](Communicator& comm) {
    Communicator pair = comm.subgroup({2, 1}).get();
    if (comm.rank() == 1) {
      check_fails(Status::peer_lost, "rank 2 closed", [&] { pair.barrier().wait(); });
    }
    pair = {};
    test::check_usable(comm);
  });
}

TEST_CASE("closing with work pending fails it and frees its buffers") {
  GlooJob job(2);
  job.config.checks = false;  // so that the buffer itself is posted
  std::latch closed(1);
  job.run([&](Communicator& comm) {
    std::vector<int> data(1000, comm.rank());
    if (comm.rank() == 1) {
      closed.wait();
      // It may reach the socket before the news arrives, but never the closed rank's buffer.
      static_cast<void>(test::error_of([&] { comm.send(data, 0).wait(); }));
      check_fails(Status::peer_lost, "rank 0", [&] { comm.barrier().wait(); });
      return;
    }
    Work recv = comm.recv(data, 1);
    Work barrier = comm.barrier();
    comm = {};
    closed.count_down();
    check_fails(Status::aborted, "closed", [&] { recv.wait(); });
    check_fails(Status::aborted, "closed", [&] { barrier.wait(); });
    CHECK(std::count(data.begin(), data.end(), 0) == 1000);
  });
}

TEST_CASE("a rank that closes as soon as it is done fails no slower peer") {
  constexpr int ranks = 4;
  for (int round = 0; round < 60; ++round) {
    GlooJob job(ranks);
    job.config.checks = round % 2 == 0;
    job.run([round](Communicator& comm) {
      const std::size_t count = round % 4 < 2 ? 3 : 500'000;
      const int root = round % 3;
      std::vector<int> mine(count, comm.rank());
      std::vector<int> all(count * ranks);
      std::optional<int> last;  // what `all` must end with
      switch (round / 4 % 5) {
        case 0:
          return;  // opening is then the last thing that it does
        case 1:
          comm.broadcast(mine, {&all[all.size() - count], count}, root).wait();
          last = root;
          break;
        case 2:
          comm.gather(mine, all, root).wait();
          if (comm.rank() == root) last = ranks - 1;
          break;
        case 3:
          comm.all_gather(mine, all).wait();
          last = ranks - 1;
          break;
        default:
          comm.all_reduce(mine, {&all[all.size() - count], count}).wait();
          last = ranks * (ranks - 1) / 2;
      }
      comm = {};
      if (last) CHECK(all.back() == *last);
    });
  }
}

TEST_CASE("the ranks that remain can still talk after another has closed") {
  std::latch closed(1);
  GlooJob(3).run([&](Communicator& comm) {
    int token = comm.rank();
    if (comm.rank() == 2) {
      comm = {};
      return closed.count_down();
    }
    closed.wait();
    (comm.rank() == 1 ? comm.send({&token, 1}, 0) : comm.recv({&token, 1}, 1)).wait();
    CHECK(token == 1);
  });
}

TEST_CASE("pending sends hold up neither other tags nor collectives") {
  constexpr int tags = 20;
  GlooJob(2).run([](Communicator& comm) {
    std::vector<int> values(tags);
    std::vector<Work> sends;
    for (std::uint32_t tag = 0; tag < tags && comm.rank() == 0; ++tag) {
      values[tag] = static_cast<int>(tag);
      sends.push_back(comm.send({&values[tag], 1}, 1, {.tag = tag}));
    }
    test::check_usable(comm);
    for (std::uint32_t tag = tags; comm.rank() == 1 && tag-- > 0;) {
      comm.recv({&values[tag], 1}, 0, {.tag = tag}).wait();
      CHECK(values[tag] == tag);
    }
    for (Work& send : sends) send.wait();
  });
}

TEST_CASE("with checks off, a send longer than its recv times out and the process lives") {
  GlooJob job(2);
  job.config.checks = false;
  job.config.timeout = std::chrono::milliseconds(300);
  job.run([](Communicator& comm) {
    std::vector<int> data(comm.rank() == 0 ? 100 : 10, comm.rank());
    const auto error = test::error_of(
        [&] { (comm.rank() == 0 ? comm.send(data, 1) : comm.recv(data, 0)).wait(); });
    // Whichever gives up first ends the other's wait.
    CHECK((error && (error->status() == Status::timeout || error->status() == Status::peer_lost)));
    CHECK(data.front() == comm.rank());
  });
}

TEST_CASE("many groups live at once, and closing them leaves no descriptor open") {
  const std::ptrdiff_t before = open_descriptors();
  GlooJob(3).run([](Communicator& comm) {
    std::vector<Communicator> groups(12);
    for (std::size_t i = 0; i < groups.size(); ++i) {
      groups[i] = comm.split(comm.rank() == static_cast<int>(i % 4) ? 1 : 0).get();
    }
    for (Communicator& group : groups) test::check_usable(group);
  });
  CHECK(open_descriptors() == before);
}

TEST_CASE("an unknown network interface is refused, with the ones that exist") {
  const test::Variable name("RANKWISE_INTERFACE", "absent0");
  check_fails(Status::setup,
              "no network interface \"absent0\"; set RANKWISE_INTERFACE to one of: lo",
              [] { static_cast<void>(GlooJob(1).open(0)); });
}

TEST_CASE("opening ends at the connect timeout if a member's address never comes") {
  const Config config{.backend = "gloo",
                      .store = std::make_shared<StoreThatLosesAddresses>(),
                      .process_count = 1,
                      .devices = {0, 1},
                      .connect_timeout = std::chrono::milliseconds(300)};
  check_fails(Status::setup, "a member did not give its address in time; check that",
              [&] { static_cast<void>(open_all(config)); });
}

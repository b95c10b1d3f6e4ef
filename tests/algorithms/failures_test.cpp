// Collectives in shared memory when ranks disagree or leave, or when there is none to be had.
#include <barrier>

#include "cluster.hpp"
#include "support/job.hpp"

namespace {

using namespace rankwise;
using namespace std::chrono_literals;
using test::check_fails;
using test::on_hosts;

/// Runs a shell script that has System V memory and a /dev/shm of `size` to itself.
test::Outcome with_own_shared_memory(const std::string& size, const std::string& script) {
  return test::run({"unshare", "--map-root-user", "--mount", "--ipc", "sh", "-c",
                    "mount -t tmpfs -o size=" + size + " none /dev/shm && " + script});
}

bool can_have_own_shared_memory() {
  if (with_own_shared_memory("1m", "true").status == 0) return true;
  MESSAGE("skipped: this system does not let a test mount a /dev/shm of its own");
  return false;
}

}  // namespace

TEST_CASE("a mismatch is named on every rank, touches no buffer and leaves the group usable") {
  for (const std::string layout : {"aa", "aaa", "aabb", "abc"}) {
    on_hosts(layout, [](Communicator& comm) {
      const bool is_odd = comm.rank() == comm.size() - 1;
      for (const std::size_t count : {2, 200, 200'000}) {
        const std::vector<int> before(is_odd ? 3 : count, comm.rank() + 1);
        std::vector<int> data = before;
        check_fails(Status::mismatch, "count-mismatch", [&] { comm.all_reduce(data).wait(); });
        check_fails(Status::mismatch, "op-mismatch",
                    [&] { (is_odd ? comm.barrier() : comm.broadcast(data, 0)).wait(); });
        CHECK(data == before);
        test::check_usable(comm);
      }
    });
  }
}

TEST_CASE("shapes that differ by an extent of 1 are no mismatch") {
  for (const std::string layout : {"aa", "ab", "aab"}) {
    on_hosts(layout, [](Communicator& comm) {
      for (const std::int64_t columns : {1, 50'000}) {
        std::vector<int> data(2 * columns, 1);
        const Buffer flat(data);
        comm.all_reduce(comm.rank() == 0 ? flat.shaped({2, 1, columns}) : flat.shaped({2, columns}))
            .wait();
        CHECK(data == std::vector(data.size(), comm.size()));
      }
    });
  }
}

TEST_CASE("ranks that share memory notice unequal lengths even without checks") {
  const auto program = [](Communicator& comm) {
    std::vector<int> data(comm.rank() == 0 ? 50 : 100'000);
    check_fails(Status::mismatch, "count-mismatch", [&] { comm.all_reduce(data).wait(); });
    const std::vector<std::uint64_t> counts(3, comm.rank() == 0 ? 10 : 20);
    std::vector<int> parts(3 * counts[0]);
    check_fails(Status::mismatch, "count-mismatch",
                [&] { comm.all_to_all_v(parts, counts, parts, counts).wait(); });
    check_fails(Status::mismatch, "count-mismatch", [&] {
      comm.all_gather_v({data.data(), counts[0]}, parts, counts).wait();
    });
    test::check_usable(comm);
  };
  on_hosts("aaa", program, {.checks = false});
}

TEST_CASE("a rank that aborts or closes is named by all, whether they wait or only test") {
  for (const std::string layout : {"aa", "aaa", "aabb"}) {
    for (const std::string how : {"aborted", "closed"}) {
      std::barrier opened(static_cast<std::ptrdiff_t>(layout.size()));
      on_hosts(layout, [&](Communicator& comm) {
        opened.arrive_and_wait();
        if (comm.rank() == 1) {
          if (how == "aborted") comm.abort();
          if (how == "closed") comm = {};
          return;
        }
        std::vector<int> data(100'000);
        // Another host may hear first from the neighbour that gave up on it.
        const std::string words = layout[comm.rank()] == 'a' ? "rank 1 " + how : "rank ";
        check_fails(Status::peer_lost, words, [&] {
          Work work = comm.all_reduce(data);
          while (comm.rank() == 0 && !work.test()) std::this_thread::yield();
          work.wait();
        });
      });
    }
  }
}

TEST_CASE("a call that is pending in shared memory fails when its communicator is closed") {
  on_hosts("aa", [](Communicator& comm) {
    if (comm.rank() == 1) return;
    Work work = comm.barrier();
    comm = {};
    check_fails(Status::aborted, "closed with this call pending", [&] { work.wait(); });
  });
}

TEST_CASE("a wait in shared memory times out") {
  const test::Variable unwatched("RANKWISE_WATCHDOG", "0");  // which would prove a deadlock first
  std::vector<Communicator> comms =
      open_all({.backend = "ucx", .process_count = 1, .devices = {0, 1}, .timeout = 1s});
  check_fails(Status::timeout, "timed out", [&] { comms[0].barrier().wait(); });
  check_fails(Status::peer_lost, "rank 0 aborted", [&] {
    comms[1].barrier().wait();  // which may pass, as rank 0 did enter it
    comms[1].barrier().wait();
  });
}

TEST_CASE("a rank that closes as soon as its last call ends does not fail the others") {
  for (int round = 0; round < 5; ++round) {
    on_hosts("aaa", [](Communicator& comm) {
      std::vector<int> data(100'000, 1);
      comm.all_reduce(data).wait();
      comm = {};
      CHECK(data.back() == 3);
    });
  }
}

TEST_CASE("shared memory with room for UCX's queues alone is named on every rank, and left empty") {
  if (!can_have_own_shared_memory()) return;
  const auto open_with = [](int mebibytes) {
    const test::TempDir folder;
    const std::string peer = "UCX_TLS=posix,self " + test::built("bin/tests/ucx_peer") +
                             " sum file://" + (folder / "store") + " $index 2";
    return with_own_shared_memory(
        std::to_string(mebibytes) + "m",
        "for index in 0 1; do " + peer + " & done; wait; echo left: $(ls -A /dev/shm).");
  };
  // The ranks' regions are the last to be allocated, and take 2 MiB.
  int too_little = 0;
  for (int step = 16; step > 0; step /= 2) {
    if (!open_with(too_little + step).says("the sum is 2")) too_little += step;
  }
  const test::Outcome outcome = open_with(too_little);
  CAPTURE(outcome);
  CHECK(outcome.says("process 0 failed"));
  CHECK(outcome.says("process 1 failed"));
  CHECK(outcome.says("bytes of shared memory"));
  CHECK(outcome.says("free or enlarge /dev/shm"));
  CHECK(outcome.says("left: ."));
}

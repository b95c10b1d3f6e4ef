// What the algorithms compute, send and allocate. The simulator's results are the reference.
#include <doctest/doctest.h>

#include <barrier>
#include <cfenv>

#include "calls.hpp"
#include "cluster.hpp"
#include "heap.hpp"
#include "rankwise/sim.hpp"
#include "support/job.hpp"

namespace {

using namespace rankwise;
using test::Call;
using test::on_hosts;
using test::Part;

constexpr std::uint64_t kibibyte = 1024;
constexpr std::uint64_t mebibyte = 1024 * kibibyte;

void perform(Communicator& comm, const Part& part) {
  rw_work* work = nullptr;
  detail::check(rw_submit(comm.c_handle(), &part.op(), &work));
  Work(work).wait();
}

/// Each rank's buffers after each of some calls.
class Transcript {
 public:
  Transcript(int ranks, const std::vector<Call>& calls) : calls_(calls), by_rank_(ranks) {}

  static Transcript simulated(int ranks, const std::vector<Call>& calls) {
    Transcript transcript(ranks, calls);
    REQUIRE(sim::run({.ranks = ranks, .model = sim::Model::gloo}, transcript.program()) ==
            sim::Verdict::clean);
    return transcript;
  }

  test::Program program() {
    return [this](Communicator& comm) {
      std::vector<std::uint64_t>& own = by_rank_[comm.rank()];
      for (const Call& call : calls_) {
        const Part part(call, comm.rank(), comm.size());
        perform(comm, part);
        own.push_back(part.fingerprint());
      }
    };
  }

  /// The first call on which they differ, or "".
  [[nodiscard]] std::string difference_from(const Transcript& other) const {
    for (std::size_t call = 0; call < calls_.size(); ++call) {
      for (std::size_t rank = 0; rank < by_rank_.size(); ++rank) {
        if (call < by_rank_[rank].size() && by_rank_[rank][call] == other.by_rank_[rank][call]) {
          continue;
        }
        return "rank " + std::to_string(rank) + ", " + calls_[call].describe();
      }
    }
    return "";
  }

 private:
  const std::vector<Call>& calls_;
  std::vector<std::vector<std::uint64_t>> by_rank_;
};

void check_on_hosts(const std::vector<std::string>& layouts, const std::vector<Call>& calls,
                    const Config& config = {}) {
  const int ranks = static_cast<int>(layouts.front().size());
  const Transcript expected = Transcript::simulated(ranks, calls);
  for (const std::string& layout : layouts) {
    CAPTURE(layout);
    Transcript got(ranks, calls);
    on_hosts(layout, got.program(), config);
    CHECK(got.difference_from(expected) == "");
  }
}

/// Runs `measured` on every rank, and gives the growth of `meter` from before any to after all.
std::uint64_t growth_of(const std::function<std::uint64_t()>& meter, std::barrier<>& meeting,
                        const std::function<void()>& measured) {
  meeting.arrive_and_wait();
  const std::uint64_t before = meter();
  meeting.arrive_and_wait();
  measured();
  meeting.arrive_and_wait();
  const std::uint64_t after = meter();
  meeting.arrive_and_wait();
  return after - before;
}

}  // namespace

TEST_CASE("every collective is right, however ranks are spread over hosts") {
  const std::vector<std::vector<std::string>> jobs{{"aa", "ab"},
                                                   {"aaa", "abc", "abb"},
                                                   {"aaaa", "abcd", "aabb", "abab"},
                                                   {"aaaaaaa", "abcdefg", "aaabccd", "abcabca"}};
  for (const std::vector<std::string>& layouts : jobs) {
    const int ranks = static_cast<int>(layouts.front().size());
    // Around what fits a notice and an envelope, and past the algorithms for short messages.
    std::vector<std::uint64_t> sizes{0, 1, 24, 25, 136, 1024, 1025, 9000, 70'001, 300'007};
    if (ranks <= 3) sizes.push_back(2 * mebibyte + 4099);  // and past a scratch area
    check_on_hosts(layouts, test::every_kind(ranks, sizes));
  }
}

TEST_CASE("shared memory is right with a core for each rank, and with one for all") {
  for (const std::string layout : {"aa", "aaaaa"}) {
    const int ranks = static_cast<int>(layout.size());
    const std::vector<Call> calls = test::every_kind(ranks, {16, 4000, 20'000, 33'000, 600'011});
    const Transcript expected = Transcript::simulated(ranks, calls);
    for (const int count : {1, ranks}) {
      CAPTURE(count);
      const test::Processors processors(count);
      Transcript got(ranks, calls);
      on_hosts(layout, got.program());
      CHECK(got.difference_from(expected) == "");
    }
  }
}

TEST_CASE("calls are right at many times the length of the scratch memory") {
  std::vector<Call> calls;
  for (const rw_op_kind kind : {RW_OP_ALL_REDUCE, RW_OP_REDUCE, RW_OP_BROADCAST}) {
    for (const std::uint64_t bytes : {3 * mebibyte, 9 * mebibyte}) {
      calls.push_back({.kind = kind, .count = bytes / 4 + 3, .root = 3, .seed = calls.size()});
    }
  }
  check_on_hosts({"aaaa", "abcd", "aabb"}, calls);
}

TEST_CASE("collectives are right without checks") {
  check_on_hosts({"aaaaa", "abcde", "aabbc"}, test::every_kind(5, {0, 8, 1000, 40'000}),
                 {.checks = false});
}

TEST_CASE("collectives are right with more ranks than talk to each other at once") {
  const int ranks = 34;
  const std::vector<Call> calls = test::every_kind(ranks, {1100});
  const Transcript expected = Transcript::simulated(ranks, calls);
  Transcript got(ranks, calls);
  test::on_threads(ranks, {.backend = MINIMAL_PLUGIN}, got.program());
  CHECK(got.difference_from(expected) == "");
}

TEST_CASE("the reproducible mode gives the simulator's bits on every backend, at every size") {
  const int ranks = 5;
  const std::vector<Call> calls = test::float_reductions(ranks, {8, 40, 200, 999, 9000, 600'000});
  const Transcript expected = Transcript::simulated(ranks, calls);

  Transcript by_default(ranks, calls);
  on_hosts("abcde", by_default.program());
  CHECK(by_default.difference_from(expected) != "");  // or these values would prove nothing

  const test::Variable reproducible("RANKWISE_REPRODUCIBLE", "1");
  check_on_hosts({"aaaaa", "abcde", "aabbb"}, calls);
  check_on_hosts({"ababa"}, calls, {.checks = false});
#ifdef HAS_GLOO
  Transcript on_gloo(ranks, calls);
  test::on_threads(ranks, {.backend = "gloo"}, on_gloo.program());
  CHECK(on_gloo.difference_from(expected) == "");
#else
  MESSAGE("skipped on Gloo: libgloo-dev is not installed");
#endif
}

TEST_CASE("a caller's rounding mode changes no result, and is kept") {
  const std::vector<Call> calls = test::float_reductions(3, {8, 40'000});
  Transcript got(3, calls);
  on_hosts("aaa", [&](Communicator& comm) {
    const int mode = comm.rank() == 0 ? FE_UPWARD : FE_TOWARDZERO;
    std::fesetround(mode);
    got.program()(comm);
    const volatile float tiny = 1e-30F;
    CHECK((1 + tiny > 1) == (mode == FE_UPWARD));
  });
  CHECK(got.difference_from(Transcript::simulated(3, calls)) == "");
}

TEST_CASE("all ranks get the same bits from an all_reduce in any mode") {
  for (const std::string layout : {"abcdef", "aabbcc"}) {
    on_hosts(layout, [](Communicator& comm) {
      for (const std::uint64_t count : {50, 5000, 50'000, 300'000}) {
        const Part part({.dtype = RW_FLOAT32, .count = count}, comm.rank(), comm.size());
        perform(comm, part);
        const auto* own = static_cast<const std::uint32_t*>(part.op().output.data);
        std::vector<std::uint32_t> roots(own, own + count);
        comm.broadcast(roots, 0).wait();
        CHECK(std::equal(roots.begin(), roots.end(), own));
      }
    });
  }
}

TEST_CASE("ranks of one host send each other no messages, and the network carries data once") {
  std::barrier meeting(6);
  on_hosts("aaabbb", [&](Communicator& comm) {
    std::vector<char> data(mebibyte);
    const auto all_reduce = [&] { comm.all_reduce(data).wait(); };
    CHECK(growth_of([] { return test::traffic().bytes_within_hosts; }, meeting, all_reduce) == 0);
    const std::uint64_t crossed =
        growth_of([] { return test::traffic().bytes_between_hosts; }, meeting, all_reduce);
    CHECK(crossed >= 2 * mebibyte);
    CHECK(crossed < 2 * mebibyte + 4 * kibibyte);  // with the digests
  });
}

TEST_CASE("a call goes on while its caller is away") {
  for (const std::string layout : {"aa", "ab", "aab"}) {
    std::barrier returned(static_cast<std::ptrdiff_t>(layout.size()));
    on_hosts(layout, [&](Communicator& comm) {
      for (int call = 0; call < 3; ++call) {
        std::vector<int> data(mebibyte, 1);
        Work work = comm.all_reduce(data);
        if (comm.rank() > 0) work.wait();
        returned.arrive_and_wait();
        work.wait();
        CHECK(data.back() == comm.size());
      }
    });
  }
}

TEST_CASE("scratch memory is bounded, and calls that are repeated stop allocating") {
  if (!test::heap_is_counted) {
    MESSAGE("skipped: the sanitizer has the heap");
    return;
  }
  for (const std::string layout : {"aaa", "abc", "aab"}) {
    CAPTURE(layout);
    std::barrier meeting(3);
    on_hosts(layout, [&](Communicator& comm) {
      const auto allocation_by = [&](const Part& part) {
        return growth_of(test::bytes_allocated, meeting, [&] { perform(comm, part); });
      };
      for (const Call& call : test::every_kind(3, {8, 100'000})) {
        if (call.kind == RW_OP_ALL_TO_ALL_V && call.seed % 2 == 1) continue;  // its parts shift
        CAPTURE(call.describe());
        const Part part(call, comm.rank(), 3);
        int tries = 0;
        while (tries < 10 && allocation_by(part) > 0) ++tries;
        CHECK(tries < 10);
      }
      for (const rw_op_kind kind : {RW_OP_ALL_REDUCE, RW_OP_REDUCE}) {
        const Part of_16_mebibytes({.kind = kind, .count = 4 * mebibyte}, comm.rank(), 3);
        CHECK(allocation_by(of_16_mebibytes) < 8 * mebibyte);
      }
    });
  }
}

// Kills or stops a random rank at a random moment. SOAK_RUNS and SOAK_SEED choose the runs; given
// SOAK_RUNS, a killed rank must also be named within 2 s, which needs a machine that is not busy.
#include <doctest/doctest.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <random>
#include <thread>

#include "recovery/crew.hpp"

namespace {

using namespace std::chrono_literals;
using test::Clock;
using test::Crew;

unsigned number_from(const char* variable, unsigned fallback) {
  const char* text = std::getenv(variable);
  return text == nullptr ? fallback : std::stoul(text);
}

class Run {
 public:
  explicit Run(unsigned seed)
      : seed_(seed),
        random_(seed),
        ranks_(3 + below(3)),
        victim_(below(ranks_)),
        transport_(test::transports()[seed % test::transports().size()]) {}

  /// Gives how long the last survivor took to name the victim.
  Clock::duration kill(bool kills_another) {
    std::vector victims{victim_};
    if (kills_another) victims.push_back((victim_ + 1 + below(ranks_ - 1)) % ranks_);
    INFO("killing rank ", victim_, " and ", victims.back(), " on ", transport_.name);
    Crew crew(transport_, {ranks_, ranks_ - static_cast<int>(victims.size()), seed_});
    crew.await_all("ready");
    pause_up_to(400ms);
    const Clock::time_point killed_at = Clock::now();
    crew.signal(victim_, SIGKILL);
    if (kills_another) {
      pause_up_to(below(2) == 0 ? 30ms : 400ms);
      crew.signal(victims.back(), SIGKILL);
    }
    crew.finish();
    crew.check_survivors(victims);
    return crew.check_named(victims) - killed_at;
  }

  void stop() {
    INFO("stopping rank ", victim_, " on ", transport_.name);
    Crew crew(transport_, {ranks_, ranks_ - 1, seed_, {}, "3s"});
    crew.await_all("ready");
    pause_up_to(400ms);
    crew.signal(victim_, SIGSTOP);
    for (int rank = 0; rank < ranks_; ++rank) {
      if (rank != victim_) crew.await(rank, "done");
    }
    crew.signal(victim_, SIGCONT);
    crew.finish();
    crew.check_survivors({victim_});
    INFO(crew.story());
    const std::string named = "rank " + std::to_string(victim_) + " is not answering";
    for (int rank = 0; rank < ranks_; ++rank) {
      if (rank == victim_) continue;
      const std::string error = crew.lines(rank, "failed").back();
      CHECK(test::contains(error, named));
      CHECK(test::contains(error, "lost= "));
    }
    CHECK(crew.lines(victim_, "done").empty());
    // If it was stopped while it connected a group, that fails before it can try to shrink.
    const std::string ending = crew.lines(victim_, "ended").at(0);
    CHECK((test::contains(ending, "have gone on without") ||
           test::contains(ending, "could not connect")));
  }

 private:
  int below(int limit) { return static_cast<int>(random_() % limit); }

  void pause_up_to(std::chrono::microseconds most) {
    std::this_thread::sleep_for(std::chrono::microseconds(below(static_cast<int>(most.count()))));
  }

  unsigned seed_;
  std::mt19937 random_;
  int ranks_;
  int victim_;
  const test::Transport& transport_;
};

}  // namespace

TEST_CASE("survivors name a killed or stopped rank, return no wrong value, and go on" *
          doctest::test_suite("soak") * doctest::skip()) {
  const unsigned first = number_from("SOAK_SEED", 0);
  const unsigned runs = number_from("SOAK_RUNS", 12);
  std::vector<double> seconds;
  for (unsigned seed = first; seed < first + runs; ++seed) {
    CAPTURE(seed);
    // Each kind of run meets each transport.
    const auto kind = seed / test::transports().size() % 3;
    if (kind == 2) {
      Run(seed).stop();
      continue;
    }
    seconds.push_back(std::chrono::duration<double>(Run(seed).kill(kind == 1)).count());
    if (std::getenv("SOAK_RUNS") != nullptr) CHECK(seconds.back() < 2);
  }
  if (seconds.empty()) return;
  std::ranges::sort(seconds);
  std::printf(
      "%u runs, %zu with kills: all survivors named one in %.3f s (median), %.3f s (worst)\n", runs,
      seconds.size(), seconds[seconds.size() / 2], seconds.back());
}

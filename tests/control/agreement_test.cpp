// Who survives, while processes die, stop and are cut off at random moments.
#include <doctest/doctest.h>

#include <set>

#include "control/network.hpp"

namespace {

using namespace std::chrono_literals;
using namespace rw::control;
using test::Network;
using Ranks = std::vector<std::int32_t>;

/// Takes each process through the rounds of a shrink, as `shrink` does.
class Shrinking {
 public:
  explicit Shrinking(Network& network) : network_(network) {}

  void begin(int process) {
    begun_.insert(process);
    vote(process, false);
  }

  /// Delivers one thing, or lets time pass if there is none.
  void step() {
    if (!network_.deliver_one()) network_.tick();
    for (const int process : begun_) {
      if (network_.is_alive(process) && !agreement(process).is_voting() && !has_ended(process)) {
        vote(process, true);
      }
    }
  }

  void finish() {
    const Clock::time_point limit = network_.now() + 10 * Network::timeout;
    const auto is_done = [&](int process) {
      return !network_.is_alive(process) || has_ended(process);
    };
    while (!std::ranges::all_of(begun_, is_done) && network_.now() < limit) step();
    REQUIRE(std::ranges::all_of(begun_, is_done));
  }

  /// None if it cannot go on.
  Ranks outcome(int process) {
    return agreement(process).is_left_out() ? Ranks{}
                                            : agreement(process).decisions().back().survivors;
  }

  bool has_ended(int process) {
    const std::vector<Decision>& decisions = agreement(process).decisions();
    return agreement(process).is_left_out() ||
           (!decisions.empty() && (decisions.back().works || decisions.back().survivors.empty()));
  }

 private:
  Agreement& agreement(int process) {
    return network_.node(process).agreement_of(network_.member(process));
  }

  void vote(int process, bool opened) {
    agreement(process).vote(opened, network_.now() + Network::timeout, network_.now());
    network_.node(process).settle();
  }

  Network& network_;
  std::set<int> begun_;
};

}  // namespace

TEST_CASE("survivors agree on who is left, whoever dies meanwhile") {
  std::set<std::size_t> sizes_seen;
  for (unsigned seed = 0; seed < 400; ++seed) {
    CAPTURE(seed);
    const int size = 3 + static_cast<int>(seed % 6);
    Network network(size, seed);
    Shrinking shrinking(network);
    const Clock::time_point start = network.now();
    const auto first_victim = static_cast<int>(network.random() % size);
    network.kill(first_victim);
    for (int process = 0; process < size; ++process) {
      if (process != first_victim) shrinking.begin(process);
    }
    // Mostly the leader, whose death is the hard case.
    for (int deaths = static_cast<int>(network.random() % (size - 1)); deaths > 0; --deaths) {
      for (auto steps = network.random() % (8 * size); steps > 0; --steps) shrinking.step();
      int victim = network.random() % 3 == 0 ? static_cast<int>(network.random() % size) : 0;
      while (!network.is_alive(victim)) victim = (victim + 1) % size;
      network.kill(victim);
    }
    const Clock::time_point last_death = std::max(start, network.now());
    shrinking.finish();
    CHECK(network.now() - last_death < Network::timeout);

    std::set<Ranks> outcomes;
    for (int process = 0; process < size; ++process) {
      if (!network.is_alive(process)) continue;
      const Ranks outcome = shrinking.outcome(process);
      REQUIRE(std::ranges::count(outcome, process) == 1);
      REQUIRE(std::ranges::count(outcome, first_victim) == 0);
      outcomes.insert(outcome);
    }
    REQUIRE(outcomes.size() == 1);
    sizes_seen.insert(outcomes.begin()->size());
  }
  CHECK(sizes_seen.size() == 7);
}

TEST_CASE("at most one side of a partition goes on") {
  for (unsigned seed = 0; seed < 200; ++seed) {
    CAPTURE(seed);
    const int size = 2 + static_cast<int>(seed % 5);
    Network network(size, seed);
    const int cut = 1 + static_cast<int>(network.random() % (size - 1));
    const bool is_cut_at_once = seed % 2 == 0;
    if (is_cut_at_once) network.partition(cut);
    Shrinking shrinking(network);
    for (int process = 0; process < size; ++process) shrinking.begin(process);
    for (auto steps = network.random() % (10 * size); steps > 0; --steps) shrinking.step();
    network.partition(cut);
    shrinking.finish();

    // A side may hold a decision from before the cut. It has all the ranks, and so cannot work.
    const auto goes_on_alone = [&](int process) {
      const Ranks outcome = shrinking.outcome(process);
      return !outcome.empty() && std::ssize(outcome) < size;
    };
    CHECK_FALSE((goes_on_alone(0) && goes_on_alone(size - 1)));
    if (is_cut_at_once) CHECK(goes_on_alone(2 * cut >= size ? 0 : size - 1));
  }
}

TEST_CASE("a rank that is late is waited for, and one that is too late learns that it is out") {
  for (const int late : {0, 2}) {
    for (const bool is_stopped : {false, true}) {
      for (const std::chrono::seconds delay : {Network::timeout / 2, Network::timeout * 2}) {
        INFO("rank ", late, ", stopped ", is_stopped, ", for ", delay.count(), " s");
        Network network(4, 1);
        network.set_stopped(late, is_stopped);
        Shrinking shrinking(network);
        for (int process = 0; process < 4; ++process) {
          if (process != late) shrinking.begin(process);
        }
        for (const auto end = network.now() + delay; network.now() < end;) shrinking.step();
        network.set_stopped(late, false);
        shrinking.begin(late);
        shrinking.finish();
        const bool is_in_time = delay < Network::timeout;
        CHECK(shrinking.outcome(1).size() == (is_in_time ? 4 : 3));
        CHECK(shrinking.outcome(late).size() == (is_in_time ? 4 : 0));
      }
    }
  }
}

TEST_CASE("256 survivors agree") {
  Network network(257, 1);
  network.kill(0);
  for (int round = 0; round < 2; ++round) {
    for (int process = 1; process < network.size(); ++process) {
      Node& node = network.node(process);
      node.agreement_of(network.member(process)).vote(round > 0, network.now() + 1h, network.now());
    }
    network.pass(500ms);
  }
  for (int process = 1; process < network.size(); ++process) {
    const auto& decisions = network.node(process).agreement_of(network.member(process)).decisions();
    REQUIRE(decisions.size() == 2);
    REQUIRE(decisions.back().works);
    REQUIRE(decisions.back().survivors.size() == 256);
  }
}

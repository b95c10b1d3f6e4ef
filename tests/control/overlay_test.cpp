// What the links tell, on a made-up network.
#include <doctest/doctest.h>

#include <algorithm>
#include <numeric>
#include <set>

#include "control/network.hpp"
#include "support/command.hpp"

namespace {

using namespace std::chrono_literals;
using namespace rw::control;
using test::Network;

int count_seeing(Network& network, int process, PeerState state) {
  int count = 0;
  for (int i = 0; i < network.size(); ++i) {
    count +=
        i != process && network.is_alive(i) && network.node(i).overlay.state_of(process) == state;
  }
  return count;
}

int count_failed(Network& network, const std::string& words = "") {
  int count = 0;
  for (int i = 0; i < network.size(); ++i) {
    const auto& failure = network.member(i).failure;
    count += network.is_alive(i) && failure && test::contains(failure->what(), words);
  }
  return count;
}

}  // namespace

TEST_CASE("jobs of every small size open, and any process reaches any other") {
  for (int size = 1; size <= 19; ++size) {
    Network network(size, size);
    for (int from = 0; from < size; ++from) {
      for (int to = 0; to < size; ++to) {
        REQUIRE(network.node(from).overlay.directory().process_of(to) == to);
        network.node(from).overlay.send(to, ForListener{std::to_string(from)});
      }
    }
    network.tick();
    for (int to = 0; to < size; ++to) {
      std::multiset<int> senders;
      for (const Node::Delivery& delivery : network.node(to).deliveries) {
        REQUIRE(delivery.bytes == std::to_string(delivery.from));
        senders.insert(delivery.from);
      }
      REQUIRE(std::ssize(senders) == size);
      REQUIRE(std::ssize(std::set(senders.begin(), senders.end())) == size);
    }
  }
}

TEST_CASE("1,024 processes have 19 links each, and all hear of the death of a whole node") {
  Network network(1024, 1);
  for (const int process : {0, 1000, 1023}) CHECK(network.links_of(process) == 19);
  for (int process = 0; process < 8; ++process) network.kill(process);
  network.pass(400ms);
  CHECK(count_failed(network, "lost the connection to rank ") == 1016);
  for (int process = 0; process < 8; ++process) {
    CHECK(count_seeing(network, process, PeerState::dead) == 1016);
  }
}

TEST_CASE("processes that leave in any order are never taken for dead") {
  for (unsigned seed = 0; seed < 30; ++seed) {
    Network network(24, seed);
    std::vector<int> order(24);
    std::iota(order.begin(), order.end(), 0);
    std::ranges::shuffle(order, network.random);
    for (std::size_t i = 1; i < order.size(); ++i) {
      network.leave(order[i]);
      for (auto steps = network.random() % 200; steps > 0; --steps) network.deliver_one();
      if (network.random() % 8 == 0) network.tick();
    }
    network.pass(5s);
    CAPTURE(seed);
    CHECK(count_failed(network) == 0);
    for (std::size_t i = 1; i < order.size(); ++i) {
      CHECK(count_seeing(network, order[i], PeerState::left) == 1);
    }
  }
}

TEST_CASE("the few that are left of many find each other again") {
  Network network(64, 3);
  for (int process = 0; process < 64; ++process) {
    if (process != 5 && process != 26 && process != 47) network.leave(process);
  }
  network.pass(5s);
  network.kill(26);
  network.pass(1s);
  CHECK(count_failed(network, "lost the connection to rank 26") == 2);
}

TEST_CASE("a stopped process is silent and not dead, hides no death, and can come back") {
  Network network(16, 2);
  network.set_stopped(4, true);
  network.pass(20s);
  CHECK(count_seeing(network, 4, PeerState::silent) == 15);
  CHECK(count_failed(network) == 0);
  SUBCASE("it comes back, and accuses nobody") {
    network.set_stopped(4, false);
    network.pass(1s);
    for (int process = 0; process < 16; ++process) {
      CHECK(count_seeing(network, process, PeerState::running) == 15);
    }
  }
  SUBCASE("another dies") {
    network.kill(5);
    network.pass(500ms);
    CHECK(count_failed(network, "lost the connection to rank 5") == 14);
  }
  SUBCASE("messages go round it") {
    for (int from = 0; from < 16; ++from) {
      if (from != 4) network.node(from).overlay.send(5, ForListener{});
    }
    network.pass(300ms);
    CHECK(network.node(5).deliveries.size() == 15);
  }
}

TEST_CASE("a partition is silence, and ends when it heals") {
  Network network(12, 4);
  network.partition(5);
  network.pass(20s);
  CHECK(count_seeing(network, 0, PeerState::silent) == 7);
  CHECK(count_seeing(network, 8, PeerState::silent) == 5);
  CHECK(count_failed(network) == 0);
  network.partition(0);
  network.pass(1s);
  for (int process = 0; process < 12; ++process) {
    CHECK(count_seeing(network, process, PeerState::running) == 11);
  }
}

TEST_CASE("a member that closes fails only those who issue a collective that it did not") {
  Network network(4, 5);
  for (int process = 0; process < 4; ++process) network.member(process).collectives = 3;
  network.leave(2);
  network.pass(1s);
  CHECK(count_failed(network) == 0);
  ++network.member(1).collectives;
  network.pass(1s);
  CHECK(count_failed(network, "rank 2 closed its communicator") == 1);
}

TEST_CASE("messages to all are taken once each, in whatever order they come") {
  std::mt19937 random(1);
  rw::control::SeenNumbers seen;
  for (std::uint64_t first = 1; first < 1000; first += 64) {
    std::vector<std::uint64_t> arrivals;
    for (std::uint64_t i = 0; i < 128; ++i) arrivals.push_back(first + i / 2);
    std::ranges::shuffle(arrivals, random);
    std::set<std::uint64_t> taken;
    for (const std::uint64_t number : arrivals)
      CHECK(seen.add(number) == taken.insert(number).second);
    CHECK_FALSE(seen.add(1));
  }
}

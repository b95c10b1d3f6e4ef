// Processes on a made-up network, in virtual time.
#pragma once

#include <deque>
#include <functional>
#include <random>

#include "control/node.hpp"

namespace test {

using namespace std::chrono_literals;
using rw::control::PeerState;

/// Each process has one rank, which is a member of one group of them all.
class Network {
 public:
  static constexpr auto timeout = 8s;

  struct Member final : rw::control::Member {
    Member(const rw::GroupIdentity& group, int rank) : identity(group), own_rank(rank) {}
    [[nodiscard]] const rw::GroupIdentity& group() const override { return identity; }
    [[nodiscard]] int rank() const override { return own_rank; }
    [[nodiscard]] std::uint64_t collectives_issued() const override { return collectives; }
    void fail(const rw::Failure& cause) override { failure = cause; }

    const rw::GroupIdentity& identity;
    int own_rank;
    std::uint64_t collectives = 0;
    std::optional<rw::Failure> failure;
  };

  /// Returns once all have opened.
  Network(int processes, unsigned seed);
  ~Network();

  [[nodiscard]] int size() const { return static_cast<int>(hosts_.size()); }
  rw::control::Node& node(int process);
  Member& member(int process);
  [[nodiscard]] bool is_alive(int process) const;
  [[nodiscard]] int links_of(int process) const;
  [[nodiscard]] rw::control::Clock::time_point now() const { return now_; }

  /// What it has written and nobody has read yet may be lost in part.
  void kill(int process);
  void leave(int process);
  void set_stopped(int process, bool is_stopped);

  /// Nothing passes between those below `first_beyond` and the rest. 0 heals it.
  void partition(int first_beyond) { first_beyond_ = first_beyond; }

  /// Delivers the next thing on one link, chosen at random. False if there is nothing.
  bool deliver_one();

  /// Delivers everything, then lets a tick pass.
  void tick();
  void pass(std::chrono::milliseconds time);

  std::mt19937 random;

 private:
  struct Host;

  /// One direction of a connection. Its number is the link's at the receiver.
  struct Pipe {
    int from;
    int to;
    std::deque<std::string> writes{};
    std::optional<rw::control::Ending> ending{};
    bool is_admitted = false;
    bool is_listed = false;
    bool is_over = false;
  };

  void list(std::size_t pipe);
  void deliver(std::size_t number);
  void settle(int process);
  void close_all(int process);

  rw::GroupIdentity group_;
  rw::control::Clock::time_point now_{1h};
  std::vector<std::unique_ptr<Host>> hosts_;
  std::deque<Pipe> pipes_;  // 2k and 2k + 1 are a connection
  std::vector<std::size_t> ready_, held_;
  int first_beyond_ = 0;
};

}  // namespace test

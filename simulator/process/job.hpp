#pragma once

#include <poll.h>

#include <chrono>
#include <map>
#include <span>

#include "engine/engine.hpp"
#include "launch/layout.hpp"
#include "process/peer.hpp"
#include "process/window.hpp"
#include "repeat/trial.hpp"

namespace rw::sim {

using Clock = std::chrono::steady_clock;

/// Every round of requests polls them all, and each needs several descriptors.
inline constexpr int most_processes = 1024;

/// One set of processes that communicate, with its engine. It carries their threads' requests and
/// the replies, and decides when they have gone as far as they will.
class Job {
 public:
  /// `launched` are the processes that `rankwise sim` started. With -n they are the job's own, and
  /// otherwise they are the nodes on which the program starts `size` processes.
  Job(const Options& options, const Trial& trial, const std::vector<ProcessSlot>& launched,
      int size, std::uint32_t number);
  ~Job();
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;

  [[nodiscard]] int size() const { return static_cast<int>(places_.size()); }
  /// Whether no process has had this place.
  [[nodiscard]] bool is_vacant(int rank) const;
  [[nodiscard]] bool has_ended(int rank) const { return place(rank).state != Place::State::live; }
  /// Whether the process that has this place still uses it.
  [[nodiscard]] bool is_in_use(int rank) const;

  /// With -n: the process is meant for the place of its origin.
  void expect(const PeerPtr& peer) { place(peer->origin).expected = peer; }
  /// Gives the peer the place that it claims, instead of any earlier process.
  void seat(const PeerPtr& peer);
  /// Takes over the connection of a thread of a seated peer, and answers its `Hello`.
  void admit(Channel channel, const Peer& peer, const Hello& hello);
  void end(int rank, const Ending& ending);

  /// Whether every process that has come is waiting for some that have not.
  [[nodiscard]] bool awaits_newcomers() const;
  /// Ends the vacant places. `failures` are those of processes that claimed none.
  void give_up_on_newcomers(std::span<const Ending> failures);

  void list_descriptors(std::vector<pollfd>& list) const;
  /// Takes its own from the front of what was listed and polled.
  void serve(std::span<const pollfd>& polled);
  void send_replies();

  [[nodiscard]] bool all_have_a_blocked_thread() const;
  [[nodiscard]] Clock::duration time_since_request() const { return Clock::now() - last_request_; }
  /// Whether an error or an obstacle is ending it.
  [[nodiscard]] bool is_stopping() const;
  [[nodiscard]] bool has_failed_rank() const { return has_failed_rank_; }
  /// Whether every process has ended, with nothing that must stop the program.
  [[nodiscard]] bool ran_to_its_end() const;
  /// Why the lowest rank that could not be simulated could not.
  [[nodiscard]] std::string obstacle() const;

  /// Whether its ranks have long done nothing but poll for work that cannot end meanwhile.
  [[nodiscard]] bool polls_for_ever() const;

  /// Call it after each round of requests: it also answers what had to wait until none can move.
  bool is_over();
  /// `limit` says which limit of the whole run cut it short, if one did.
  Report finish(const std::string& limit);
  /// Call it after `finish`.
  [[nodiscard]] Trail trail() const { return engine_->trail(); }
  /// Ranks take this as the order to exit.
  void hang_up() {
    connections_.clear();
    unanswered_.clear();
  }

 private:
  struct Place {
    enum class State : std::uint8_t { live, ended, obstructed, dismissed };

    PeerPtr peer;
    PeerPtr expected;  // with -n, the process that has yet to claim it
    State state = State::live;
    ProcessSlot slot;
    Ending ending{};
    bool never_came = false;
  };

  struct Connection {
    Channel channel;
    Window window;
    int rank = 0;
    int thread_id = 0;
    Thread* thread = nullptr;  // once there is an engine
    Clock::time_point asked_at{};
    std::chrono::nanoseconds timeout{};

    void reply();
  };

  /// Which threads of a Python process are taken to be able to communicate.
  enum class Threads : std::uint8_t { all, foreground };

  using Connections = std::map<std::size_t, Connection>;

  [[nodiscard]] const Place& place(int rank) const { return places_[std::size_t(rank)]; }
  Place& place(int rank) { return places_[std::size_t(rank)]; }

  // job.cpp
  void start_engine();
  void greet(std::size_t key, Connection& connection);
  void answer(Connection& connection, const std::string& message);
  Connections::iterator drop(Connections::iterator connection);
  void dismiss(int rank);
  void strike_down(int rank);

  // job_end.cpp
  [[nodiscard]] bool may_run(const Process& process, Threads threads) const;
  [[nodiscard]] bool none_can_move(Threads threads) const;
  [[nodiscard]] bool has_hang(Threads threads) const;
  [[nodiscard]] bool has_obstacle() const;
  void check_the_clock(Clock::time_point now);
  void cut_long_waits(Clock::time_point now);
  void explain(Finding& finding) const;
  [[nodiscard]] std::vector<Finding> failures_hidden_by(const Finding& finding) const;
  void locate_running_ranks(std::vector<Finding::Call>& rows) const;

  const Options& options_;
  const Trial& trial_;
  std::uint32_t number_;
  std::vector<ProcessSlot> nodes_;  // empty with -n
  std::vector<Place> places_;
  std::optional<Engine> engine_;     // once it is known on which node each process is
  Connections connections_;          // by the tag of their engine thread
  std::vector<Channel> unanswered_;  // of the processes that a fault has struck down
  std::size_t admitted_ = 0;
  bool is_python_ = false;
  bool has_failed_rank_ = false;

  Clock::time_point last_request_ = Clock::now();
  Clock::time_point last_check_ = last_request_;
  std::optional<Clock::time_point> trouble_since_;
  std::optional<Clock::time_point> quiet_since_;
  Clock::time_point last_progress_ = last_request_;
  bool was_cut_short_ = false;
  bool ignored_threads_ = false;  // its hang is one only if those never communicate
  std::string limit_;
};

}  // namespace rw::sim

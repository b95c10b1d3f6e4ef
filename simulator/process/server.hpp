#pragma once

#include <list>

#include "process/job.hpp"

namespace rw::sim {

/// Receives the program's processes, follows their lifelines, and gives each rank to its job.
class Server {
 public:
  /// Throws a `Failure` for bad options.
  Server(const Options& options, const Trial& trial, const std::vector<ProcessSlot>& launched);

  [[nodiscard]] const Listener& listener() const { return listener_; }

  /// What to poll before `serve`.
  std::span<pollfd> descriptors();
  void serve(const Supervisor& supervisor);
  /// For a process that `rankwise sim` started.
  void record_exit(const ChildExit& exit);

  /// Those that are not over, oldest first.
  std::list<Job>& jobs() { return jobs_; }
  /// Forgets a job that is over.
  void retire(Job& job);
  /// Ends the job's vacant places, with the failures of the processes that were meant for them.
  void give_up_on_newcomers(Job& job);

  /// Asks the processes that can tell which line they are running. They also flush their output.
  void ask_positions();
  /// Reads the answers that have come. True if no more will.
  bool take_positions();
  /// Every process takes this as the order to exit.
  void hang_up();

  [[nodiscard]] const std::map<int, PeerPtr>& peers() const { return peers_; }
  /// The failures of the program's own processes that never became ranks, by intended rank.
  [[nodiscard]] std::vector<Ending> stray_failures() const;
  /// That of the lowest launched process that failed, unless a job has reported it.
  [[nodiscard]] std::optional<Ending> program_failure() const;

  [[nodiscard]] bool was_reached() const { return was_reached_; }
  [[nodiscard]] bool has_python() const { return has_python_; }
  [[nodiscard]] const std::set<std::string>& notes() const { return notes_; }
  /// Why a process was turned away, if one was.
  [[nodiscard]] const std::string& refusal() const { return refusal_; }

 private:
  /// A process that `rankwise sim` started.
  struct Origin {
    PeerPtr peer;  // if it has opened a lifeline itself
    std::optional<ChildExit> exit;
    std::optional<Mishap> mishap;
    bool has_ranks = false;
    bool was_reported = false;  // its failure, by a job
  };

  struct Stray {
    Ending ending;
    PeerPtr held;  // until `release_at`
    Clock::time_point release_at;
  };

  void listen_to(int descriptor);
  void take_events(const Supervisor& supervisor);
  void greet(Channel channel, const std::string& message, const Supervisor& supervisor);
  void seat(const PeerPtr& peer, const Claim& claim);
  void end_absent_origins(Job& job);
  [[nodiscard]] bool speaks_for_origin(const Peer& peer) const;
  void read_news(const PeerPtr& peer);
  void part_with(const PeerPtr& peer, Ending ending);
  void release(Peer& peer);

  const Options& options_;
  const Trial& trial_;
  const std::vector<ProcessSlot>& launched_;
  Listener listener_;
  Descriptor epoll_;                  // over the listener, the newcomers and the lifelines
  std::map<int, Channel> newcomers_;  // by descriptor, until they have said hello
  std::map<int, PeerPtr> peers_;      // by the descriptor of their lifeline
  std::vector<Origin> origins_;
  std::vector<Stray> strays_;
  std::list<Job> jobs_;
  std::uint32_t jobs_begun_ = 0;
  std::vector<pollfd> polled_;
  bool was_reached_ = false;
  bool has_python_ = false;
  std::set<std::string> notes_;
  std::string refusal_;
};

}  // namespace rw::sim

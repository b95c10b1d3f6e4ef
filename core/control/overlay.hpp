// The graph of links. Each process calls those 1, 2, 4, ... places after it, or the next that still
// runs, so it has about 2 log n links and few can be cut off by the loss of others. It does no I/O.
#pragma once

#include <deque>
#include <map>
#include <optional>
#include <string>
#include <unordered_map>

#include "control/directory.hpp"
#include "control/fates.hpp"
#include "control/seen_numbers.hpp"

namespace rw::control {

using LinkId = std::uint64_t;

/// Connections, as the overlay uses them. No entry calls back into it.
class Wires {
 public:
  virtual LinkId call(const Card& card) = 0;
  virtual void write(LinkId link, std::string_view bytes) = 0;

  /// Ends it so that the other end sees it `broken`.
  virtual void cut(LinkId link) = 0;

 protected:
  ~Wires() = default;
};

enum class Ending : std::uint8_t {
  closed,   // in order, as the kernel does for a process that has died
  refused,  // no process of this job listens there
  broken    // anything else, which proves nothing
};

class Overlay {
 public:
  struct Letter {
    int from;
    Message message;
  };

  Overlay(const Terms& terms, Card own, Wires& wires, Clock::time_point now);

  /// The time of all that follows.
  void set_time(Clock::time_point now) { now_ = now; }
  [[nodiscard]] Clock::time_point now() const { return now_; }

  // ---- Opening ----

  void introduce_next(Card card);
  [[nodiscard]] bool is_open() const;

  /// Until it is open: the process that it waits for, and what came of the last call to it.
  [[nodiscard]] int awaited() const;
  [[nodiscard]] std::string trouble_with(int process) const;

  // ---- From the wires ----

  void admitted(LinkId id);
  void received(LinkId id, std::string_view bytes);
  void ended(LinkId id, Ending ending, const std::string& why);
  void tick();

  // ---- For the layers above ----

  void send(int process, const Message& message);
  void send_to_all(const Message& message);
  std::optional<Letter> take_letter();

  /// Tells all that this process has ended. Only the first call counts.
  void announce_end(Fate::State state, int exit_status);

  [[nodiscard]] const Terms& terms() const { return terms_; }
  [[nodiscard]] const Directory& directory() const { return directory_; }
  [[nodiscard]] const Fates& fates() const { return fates_; }
  [[nodiscard]] PeerState state_of(int process) const;

  /// About how long a silent process has not answered; zero for any other.
  [[nodiscard]] Clock::duration silence_of(int process) const;

 private:
  struct Link {
    int process = -1;  // until a caller has said
    bool is_admitted = false;
    bool is_greeted = false;
    int cards_wanted = 0;
    std::string input{};
  };

  struct Neighbour {
    std::vector<LinkId> links;
    bool was_greeted = false;
    Clock::time_point heard_at;
    Clock::time_point next_call;
    std::optional<Clock::time_point> asked_at;  // and it has not answered since
    bool is_silent = false;
    std::string backlog;  // frames that wait for a link
    std::string trouble;
  };

  void handle(LinkId id, const Hello& hello);
  void handle(LinkId id, const Ping& ping);
  void handle(LinkId id, const WantCards& wish);
  void handle(LinkId id, Cards& list);
  void handle(LinkId id, const Fate& fate);
  void handle(LinkId id, const Routed& routed);
  void handle(LinkId id, const Flooded& flooded);

  void require_process(int process) const;
  void ask_for_cards();
  void hand_out_cards();
  Neighbour& reach(int process);
  void mend_ring();
  void probe(int process, Neighbour& neighbour);
  void learn(const Fate& fate, std::optional<LinkId> source = {});
  void flood(const Frame& frame, std::optional<LinkId> source);
  void route(const Routed& routed);
  [[nodiscard]] std::optional<LinkId> greeted_link(int process) const;
  [[nodiscard]] std::optional<LinkId> next_hop(int destination) const;

  const Terms& terms_;
  Wires& wires_;
  Clock::time_point now_;
  Clock::time_point last_tick_;
  Clock::duration ping_interval_;
  Directory directory_;
  Fates fates_;
  std::map<LinkId, Link> links_;
  std::map<int, Neighbour> neighbours_;
  std::uint64_t last_flooded_ = 0;
  std::unordered_map<int, SeenNumbers> floods_seen_;  // by sender
  std::deque<Letter> letters_;
};

}  // namespace rw::control

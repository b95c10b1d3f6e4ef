#pragma once

#include <list>

#include "control/agreement.hpp"
#include "control/roster.hpp"
#include "control/store_host.hpp"

namespace rw::control {

/// All that one process does on one job's links, with no thread, clock or socket of its own.
class Node {
 public:
  struct Delivery {
    int from;
    std::string bytes;
  };

  Node(Terms terms, Card own, Wires& wires, Clock::time_point now);
  Node(const Node&) = delete;
  Node& operator=(const Node&) = delete;

  /// Acts on what has arrived or changed. Call it after using any of the parts.
  void settle();
  void tick();

  void withdraw(const Member& member, bool exited);

  /// It lasts while the member is enrolled.
  Agreement& agreement_of(const Member& member);

 private:
  struct Electorate;

  /// Outlasts its member, to answer those who missed a decision.
  struct Election {
    GroupIdentity group;
    int rank;
    Agreement agreement;
    bool is_over = false;
  };

  void open(int from, ForListener& message);
  void open(int from, Closed& closed);
  void open(int from, Failed& failed);
  void open(int from, const Ballot& ballot);
  void open(int from, const StoreRequest& request);
  void open(int from, StoreReply& reply);
  Election* find_election(const Member& member);

  Terms terms_;
  std::list<Election> elections_;

 public:
  Overlay overlay;
  Roster roster{overlay};
  StoreHost store{overlay};

  // For the owner to take.
  std::vector<Delivery> deliveries;
  std::vector<int> newly_lost;
  std::map<std::uint64_t, std::optional<StoreReply>> store_replies;  // it adds the ids it awaits
};

}  // namespace rw::control

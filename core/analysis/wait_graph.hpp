#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace rw {

/// Who waits on whom. A node goes on once all, or once any, of the nodes that it needs do. So a
/// node that needs all of nothing is running, and one that needs any of nothing has ended.
class WaitGraph {
 public:
  using Node = std::size_t;
  enum class Needs : std::uint8_t { all, any };

  Node add(Needs needs);
  void link(Node waiter, Node needed);

  /// Works out which nodes can never go on, in linear time. Call it before what follows.
  void solve();

  [[nodiscard]] bool stuck(Node node) const { return vertices_[node].blockers > 0; }

  /// Why stuck nodes are stuck: the sets of them that wait on no stuck node outside the set. Each
  /// is a single node that has ended, or nodes that wait on each other.
  [[nodiscard]] std::vector<std::vector<Node>> knots() const;

  /// For each node, whether it is stuck and one of `starts` waits on it through stuck nodes.
  [[nodiscard]] std::vector<bool> holding_up(std::vector<Node> starts) const;

 private:
  struct Vertex {
    Needs needs = Needs::all;
    std::size_t blockers = 0;
    std::vector<Node> needed;
    std::vector<Node> waiters;
  };

  [[nodiscard]] std::vector<Node> finishing_order() const;

  std::vector<Vertex> vertices_;
};

}  // namespace rw

#include "analysis/wait_graph.hpp"

#include <algorithm>
#include <utility>

namespace rw {

WaitGraph::Node WaitGraph::add(Needs needs) {
  vertices_.emplace_back().needs = needs;
  return vertices_.size() - 1;
}

void WaitGraph::link(Node waiter, Node needed) {
  vertices_[waiter].needed.push_back(needed);
  vertices_[needed].waiters.push_back(waiter);
}

void WaitGraph::solve() {
  std::vector<Node> freed;
  for (Node node = 0; node < vertices_.size(); ++node) {
    Vertex& vertex = vertices_[node];
    vertex.blockers = vertex.needs == Needs::all ? vertex.needed.size() : 1;
    if (vertex.blockers == 0) freed.push_back(node);
  }
  while (!freed.empty()) {
    const Node node = freed.back();
    freed.pop_back();
    for (const Node waiter : vertices_[node].waiters) {
      if (stuck(waiter) && --vertices_[waiter].blockers == 0) freed.push_back(waiter);
    }
  }
}

std::vector<bool> WaitGraph::holding_up(std::vector<Node> starts) const {
  std::vector<bool> reached(vertices_.size());
  while (!starts.empty()) {
    const Node node = starts.back();
    starts.pop_back();
    if (!stuck(node) || reached[node]) continue;
    reached[node] = true;
    starts.insert(starts.end(), vertices_[node].needed.begin(), vertices_[node].needed.end());
  }
  return reached;
}

// Depth first over stuck nodes, from the needed to their waiters, without recursion.
std::vector<WaitGraph::Node> WaitGraph::finishing_order() const {
  std::vector<Node> order;
  std::vector<bool> seen(vertices_.size());
  std::vector<std::pair<Node, std::size_t>> path;
  const auto enter = [&](Node node) {
    if (!stuck(node) || seen[node]) return;
    seen[node] = true;
    path.emplace_back(node, 0);
  };
  for (Node start = 0; start < vertices_.size(); ++start) {
    for (enter(start); !path.empty();) {
      auto& [node, next] = path.back();
      if (next < vertices_[node].waiters.size()) {
        enter(vertices_[node].waiters[next++]);
      } else {
        order.push_back(node);
        path.pop_back();
      }
    }
  }
  return order;
}

// Kosaraju's algorithm, keeping the components that no edge leaves.
std::vector<std::vector<WaitGraph::Node>> WaitGraph::knots() const {
  constexpr Node unassigned = ~Node{0};
  std::vector<Node> component(vertices_.size(), unassigned);
  std::vector<std::vector<Node>> found;
  const std::vector<Node> order = finishing_order();
  for (auto root = order.rbegin(); root != order.rend(); ++root) {
    if (component[*root] != unassigned) continue;
    component[*root] = *root;
    std::vector<Node> members{*root};
    bool closed = true;
    for (std::size_t i = 0; i < members.size(); ++i) {
      for (const Node needed : vertices_[members[i]].needed) {
        if (!stuck(needed)) continue;
        if (component[needed] == unassigned) {
          component[needed] = *root;
          members.push_back(needed);
        }
        closed = closed && component[needed] == *root;
      }
    }
    if (!closed) continue;
    std::sort(members.begin(), members.end());
    found.push_back(std::move(members));
  }
  std::sort(found.begin(), found.end());
  return found;
}

}  // namespace rw

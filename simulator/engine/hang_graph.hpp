#pragma once

#include <unordered_map>

#include "analysis/wait_graph.hpp"
#include "engine/engine.hpp"

namespace rw::sim {

/// The wait graph of everything that the blocked threads wait for, solved.
///
/// A thread that is halted at an error counts as running: what waits for it is no second cause.
class HangGraph {
 public:
  HangGraph(const std::vector<Process>& processes, const MayRun& may_run);

  /// Those that can never go on.
  [[nodiscard]] const std::vector<const Thread*>& stuck_threads() const { return stuck_threads_; }

  /// The meetings that those wait for and that can never be held, in a repeatable order.
  [[nodiscard]] std::vector<const Meeting*> stuck_meetings() const;

  /// Each set of meetings and of threads in `open` that wait for each other.
  struct Cycle {
    std::vector<const Meeting*> meetings;
    std::vector<const Thread*> joining;
  };
  [[nodiscard]] std::vector<Cycle> cycles() const;

 private:
  using Node = WaitGraph::Node;

  /// A meeting has a node for all ranks having issued it, and one for its being held.
  enum class Stage : std::uint8_t { issued, held };

  struct Subject {
    const Meeting* meeting = nullptr;
    Stage stage = Stage::issued;
    const Thread* thread = nullptr;
  };

  Node add(WaitGraph::Needs needs, Subject subject);
  Node node_of(const Meeting& meeting, Stage stage);
  void link_to_end_of(Node waiter, const Op& op);
  Node add_thread(const Thread& thread, Node all_joined);
  void expand(Node node);

  WaitGraph graph_;
  Node ended_ = 0;
  std::vector<Subject> subjects_;
  std::vector<Node> process_nodes_;
  std::unordered_map<const Meeting*, Node> meeting_nodes_;  // `held` follows `issued`
  std::vector<const Thread*> stuck_threads_;
  std::vector<bool> holding_up_;
};

/// Orders meetings by what the program did, and not by when.
void sort_meetings(std::vector<const Meeting*>& meetings);

}  // namespace rw::sim

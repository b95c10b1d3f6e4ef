#include "engine/hang_graph.hpp"

namespace rw::sim {

using Needs = WaitGraph::Needs;

void sort_meetings(std::vector<const Meeting*>& meetings) {
  const auto key = [](const Meeting* meeting) {
    const Op& op = meeting->first();
    return std::tuple(op.world_rank, op.issue_time, op.call.number, op.identity());
  };
  std::sort(meetings.begin(), meetings.end(),
            [&](const Meeting* a, const Meeting* b) { return key(a) < key(b); });
  meetings.erase(std::unique(meetings.begin(), meetings.end()), meetings.end());
}

HangGraph::HangGraph(const std::vector<Process>& processes, const MayRun& may_run) {
  ended_ = add(Needs::any, {});
  const Node all_joined = add(Needs::all, {});
  const Node running = add(Needs::all, {});
  for (const Process& process : processes) {
    process_nodes_.push_back(add(Needs::any, {}));  // it goes on if any of its threads does
    if (!process.ended && may_run(process)) graph_.link(process_nodes_.back(), running);
    if (!process.joining) graph_.link(all_joined, process_nodes_.back());
  }
  std::vector<Node> thread_nodes;
  for (const Process& process : processes) {
    for (const Thread& thread : process.threads) {
      if (thread.state == Thread::State::running) continue;
      thread_nodes.push_back(add_thread(thread, all_joined));
      graph_.link(process_nodes_[static_cast<std::size_t>(process.index)], thread_nodes.back());
    }
  }
  for (Node node = 0; node < subjects_.size(); ++node) expand(node);
  graph_.solve();
  for (const Node node : thread_nodes) {
    if (graph_.stuck(node)) stuck_threads_.push_back(subjects_[node].thread);
  }
  holding_up_ = graph_.holding_up(std::move(thread_nodes));
}

HangGraph::Node HangGraph::add(Needs needs, Subject subject) {
  subjects_.push_back(subject);
  return graph_.add(needs);
}

HangGraph::Node HangGraph::node_of(const Meeting& meeting, Stage stage) {
  const auto [found, is_new] = meeting_nodes_.try_emplace(&meeting, subjects_.size());
  if (is_new) {
    add(Needs::all, {&meeting, Stage::issued});
    add(Needs::all, {&meeting, Stage::held});
  }
  return found->second + (stage == Stage::held ? 1 : 0);
}

void HangGraph::link_to_end_of(Node waiter, const Op& op) {
  // An operation with no meeting was stopped by an error. An eager one waits for eager ones only,
  // or for the recv of a larger send ahead of it in its lane.
  const Op* blocker = &op;
  while (!blocker->ended && blocker->eager && !blocker->after.empty())
    blocker = blocker->after[0].get();
  if (blocker->ended || blocker->meeting == nullptr) return;
  graph_.link(waiter, node_of(*blocker->meeting, Stage::held));
}

HangGraph::Node HangGraph::add_thread(const Thread& thread, Node all_joined) {
  const bool chooses = thread.state == Thread::State::waiting && !thread.gives_up_at;
  const Node node = add(chooses ? Needs::any : Needs::all, {.thread = &thread});
  if (thread.state == Thread::State::joining) graph_.link(node, all_joined);
  if (thread.state == Thread::State::contacting) {
    for (const OpPtr& op : thread.awaited) {
      if (op->contact_time == 0) graph_.link(node, node_of(*op->meeting, Stage::issued));
    }
  }
  if (!chooses) return node;
  for (const Thread::Choice& choice : thread.choices) {
    const Node all_ended = add(Needs::all, {});
    graph_.link(node, all_ended);
    for (std::size_t i = choice.begin; i < choice.end; ++i)
      link_to_end_of(all_ended, *thread.awaited[i]);
  }
  return node;
}

void HangGraph::expand(Node node) {
  const Subject subject = subjects_[node];
  if (subject.meeting == nullptr || subject.meeting->fate == Meeting::Fate::halted) return;
  const Meeting& meeting = *subject.meeting;
  if (subject.stage == Stage::held) {
    graph_.link(node, node_of(meeting, Stage::issued));
    if (meeting.fate == Meeting::Fate::hangs) graph_.link(node, ended_);
  }
  for (std::size_t place = 0; place < meeting.ops.size(); ++place) {
    const OpPtr& op = meeting.ops[place];
    if (op && subject.stage == Stage::held) {
      for (const OpPtr& earlier : op->after) link_to_end_of(node, *earlier);
    } else if (!op && subject.stage == Stage::issued) {
      const Member& absent = meeting.group->member(meeting.rank_at(place));
      graph_.link(node, absent.closed
                            ? ended_
                            : process_nodes_[static_cast<std::size_t>(absent.process->index)]);
    }
  }
}

std::vector<const Meeting*> HangGraph::stuck_meetings() const {
  std::vector<const Meeting*> meetings;
  for (Node node = 0; node < subjects_.size(); ++node) {
    if (holding_up_[node] && subjects_[node].meeting != nullptr)
      meetings.push_back(subjects_[node].meeting);
  }
  sort_meetings(meetings);
  return meetings;
}

std::vector<HangGraph::Cycle> HangGraph::cycles() const {
  std::vector<Cycle> found;
  for (const std::vector<Node>& knot : graph_.knots()) {
    if (!holding_up_[knot.front()]) continue;
    Cycle cycle;
    for (const Node node : knot) {
      const Subject& subject = subjects_[node];
      if (subject.meeting != nullptr) cycle.meetings.push_back(subject.meeting);
      if (subject.thread != nullptr && subject.thread->state == Thread::State::joining) {
        cycle.joining.push_back(subject.thread);
      }
    }
    if (cycle.meetings.empty() && cycle.joining.empty()) continue;  // a rank that has ended
    sort_meetings(cycle.meetings);
    found.push_back(std::move(cycle));
  }
  return found;
}

}  // namespace rw::sim

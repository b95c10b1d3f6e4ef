#include "watchdog/proof.hpp"

#include <algorithm>
#include <set>

#include "analysis/wait_graph.hpp"

namespace rw::watchdog {
namespace {

using record::Event;
using record::History;
using record::Wait;
using Meeting = Scene::Meeting;
using Needs = WaitGraph::Needs;
using Node = WaitGraph::Node;

// Without the checks' exchange of signatures, a backend other than Gloo may buffer a small send.
bool may_end_alone(const Scene::Pending& call) {
  constexpr std::uint64_t most_buffered = 4096;
  const Scene::Group& group = *call.meeting->group;
  const Call& made = call.event->call;
  return made.kind == RW_OP_SEND && !group.checks && !group.on_gpu &&
         call.seat->member->backend != "gloo" && made.count * made.type.size <= most_buffered;
}

// CUDA's handles for the default streams mean another stream on each thread or device.
bool names_one_stream(std::uint64_t stream) { return stream > 2; }

/// The scene's wait graph, solved. A meeting has a node for its having been issued by all, and one
/// for its being held, as in the simulator.
class Waits {
 public:
  Waits(const Scene& scene, std::uint64_t failed_group, bool assumes_stillness)
      : scene_(scene), failed_group_(failed_group), assumes_stillness_(assumes_stillness) {
    for (const Meeting& meeting : scene.meetings()) {
      const Node issued = graph_.add(Needs::all);
      graph_.link(graph_.add(Needs::all), issued);
      nodes_.emplace(&meeting, issued);
    }
    ended_ = graph_.add(Needs::any);
    for (const Statement& process : scene.statements()) {
      for (const History& history : process.ranks) order_calls(process, history);
      add_threads(process);
    }
    for (const Meeting& meeting : scene.meetings()) link_to_absent(meeting);
    graph_.solve();
    std::vector<Node> starts;
    for (const Waiter& waiter : waiters_) starts.push_back(waiter.node);
    holding_up_ = graph_.holding_up(std::move(starts));
  }

  [[nodiscard]] std::vector<const Meeting*> stuck_meetings() const {
    std::vector<const Meeting*> stuck;
    for (const Meeting& meeting : scene_.meetings()) {
      if (holding_up_[issued(meeting)] || holding_up_[held(meeting)]) stuck.push_back(&meeting);
    }
    return stuck;
  }

  /// The first set of meetings that wait for each other, or none.
  [[nodiscard]] std::vector<Stall> cycle() const {
    for (const std::vector<Node>& knot : graph_.knots()) {
      if (!holding_up_[knot.front()]) continue;
      std::set<std::size_t> places;
      for (const Node node : knot) {
        if (node < ended_) places.insert(node / 2);
      }
      std::vector<Stall> stalls;
      for (const std::size_t place : places) stalls.push_back(stall_of(scene_.meetings()[place]));
      if (!stalls.empty()) return stalls;
    }
    return {};
  }

  [[nodiscard]] std::vector<int> blocked_ranks() const {
    std::vector<int> ranks;
    for (const Waiter& waiter : waiters_) {
      if (graph_.stuck(waiter.node)) ranks.push_back(waiter.rank);
    }
    return ranks;
  }

 private:
  /// What hangs if it is stuck: a thread, or a call on a GPU, whose host may be waiting in CUDA.
  struct Waiter {
    Node node;
    int rank;
  };

  /// The end of what has been put on a queue so far.
  struct Tail {
    Node node;
    const Call* call;
  };

  [[nodiscard]] Node issued(const Meeting& meeting) const { return nodes_.at(&meeting); }
  [[nodiscard]] Node held(const Meeting& meeting) const { return issued(meeting) + 1; }

  [[nodiscard]] bool is_still(const Statement& process) const {
    return assumes_stillness_ || process.is_unchanged;
  }

  [[nodiscard]] Stall stall_of(const Meeting& meeting) const {
    Stall stall = Scene::stall_of(meeting);
    for (Stall::Party& party : stall.parties) {
      if (const auto found = behind_.find(party.call); found != behind_.end()) {
        party.behind = found->second;
      }
    }
    return stall;
  }

  // A GPU runs a communicator's batches in order, and a stream's. The host orders collectives only.
  void order_calls(const Statement& process, const History& history) {
    const std::span<const Scene::Pending> calls = scene_.pending_of(history);
    for (const Scene::Pending& call : calls) {
      const Scene::Group& group = *call.meeting->group;
      if (group.on_gpu || (group.identity->id == failed_group_ && !may_end_alone(call))) {
        waiters_.push_back({held(*call.meeting), history.rank});
      }
    }
    if (!is_still(process)) return;
    std::map<std::uint64_t, Tail> streams;
    for (std::size_t begin = 0, end = 0; begin < calls.size(); begin = end) {
      const bool on_gpu = calls[begin].meeting->group->on_gpu;
      for (end = begin + 1; on_gpu && end < calls.size(); ++end) {
        if (calls[end].event->batch != calls[begin].event->batch) break;
      }
      if (on_gpu || !is_transfer(calls[begin].event->call.kind)) {
        enqueue(calls.subspan(begin, end - begin), streams);
      }
    }
  }

  void enqueue(std::span<const Scene::Pending> batch, std::map<std::uint64_t, Tail>& streams) {
    const Node whole = graph_.add(Needs::all);
    const auto follow = [&](const Scene::Pending& call, const auto& tails, const auto& key) {
      const auto tail = tails.find(key);
      if (tail == tails.end() || call.meeting->group->is_ending) return;
      graph_.link(held(*call.meeting), tail->second.node);
      behind_.emplace(&call.event->call, tail->second.call);
    };
    for (const Scene::Pending& call : batch) {
      graph_.link(whole, held(*call.meeting));
      follow(call, queues_, call.seat);
      follow(call, streams, call.event->stream);
    }
    for (const Scene::Pending& call : batch) {
      const Tail tail{whole, &batch.front().event->call};
      queues_.insert_or_assign(call.seat, tail);
      if (names_one_stream(call.event->stream)) streams.insert_or_assign(call.event->stream, tail);
    }
  }

  void add_threads(const Statement& process) {
    struct Thread {
      Node node;
      std::map<std::uint64_t, Node> choices{};  // by batch
    };
    std::map<std::uint32_t, Thread> threads;
    for (const History& history : process.ranks) {
      for (const Wait& wait : history.waits) {
        if (!blocks(wait)) continue;
        const auto [found, is_new] = threads.try_emplace(wait.thread, Thread{0});
        Thread& thread = found->second;
        if (is_new) thread.node = graph_.add(Needs::any);
        waiters_.push_back({thread.node, history.rank});
        const auto choice = [&](std::uint64_t batch) {
          const auto [known, is_first] = thread.choices.try_emplace(batch);
          if (is_first) graph_.link(thread.node, known->second = graph_.add(Needs::all));
          return known->second;
        };
        const bool has_choices = wait.kind == Wait::Kind::work && !wait.batches.empty();
        if (!has_choices) choice(0);
        for (const std::uint64_t batch : wait.batches) choice(has_choices ? batch : 0);
        for (const Scene::Pending& call : scene_.pending_of(history)) {
          if (Scene::covers(wait, call))
            await(choice(has_choices ? call.event->batch : 0), wait, call);
        }
      }
    }
    const bool may_act =
        !is_still(process) || (!assumes_stillness_ && !process.free_thread.empty());
    if (threads.empty() || may_act) return;
    const Node any_thread = graph_.add(Needs::any);
    for (const auto& [id, thread] : threads) graph_.link(any_thread, thread.node);
    processes_.emplace(&process, any_thread);
  }

  void await(Node choice, const Wait& wait, const Scene::Pending& call) {
    if (wait.kind != Wait::Kind::start) {
      if (!may_end_alone(call)) graph_.link(choice, held(*call.meeting));
    } else if (call.meeting->group->on_gpu && call.event->sequence == 0) {
      graph_.link(choice, issued(*call.meeting));  // only a first contact is sure to block
    }
  }

  void link_to_absent(const Meeting& meeting) {
    if (meeting.group->is_ending) return;
    for (const Scene::Side& side : meeting.sides) {
      if (!side.is_absent) continue;
      if (side.seat->has_left()) {
        graph_.link(issued(meeting), ended_);
        continue;
      }
      if (const auto process = processes_.find(side.seat->process); process != processes_.end()) {
        graph_.link(issued(meeting), process->second);
      }
      // Whichever thread makes the call, and whenever, it comes after those that are pending.
      if (const auto tail = queues_.find(side.seat);
          meeting.group->on_gpu && tail != queues_.end()) {
        graph_.link(held(meeting), tail->second.node);
      }
    }
  }

  const Scene& scene_;
  std::uint64_t failed_group_;
  bool assumes_stillness_;
  WaitGraph graph_;
  Node ended_ = 0;  // the meetings' nodes come before it
  std::unordered_map<const Meeting*, Node> nodes_;
  std::unordered_map<const Statement*, Node> processes_;  // those that need a wait to end
  std::unordered_map<const Scene::Seat*, Tail> queues_;
  std::unordered_map<const Call*, const Call*> behind_;
  std::vector<Waiter> waiters_;
  std::vector<bool> holding_up_;
};

}  // namespace

std::optional<Proof> find_fault(const Scene& scene, std::uint64_t failed_group) {
  for (const auto& [id, group] : scene.groups()) {
    if (group.mismatch && !group.is_condemned) return Proof{*group.mismatch, {&group}};
  }
  const Waits waits(scene, failed_group, false);
  std::optional<Finding> finding;
  std::set<const Scene::Group*> groups;
  for (const Meeting* meeting : waits.stuck_meetings()) {
    groups.insert(meeting->group);
    if (!finding) finding = explain_absence(Scene::stall_of(*meeting));
  }
  if (!finding) {
    const std::vector<Stall> cycle = waits.cycle();
    if (cycle.empty()) return std::nullopt;
    finding = explain_cycle(cycle);
    note_also_blocked(*finding, waits.blocked_ranks());
  }
  return Proof{std::move(*finding), {groups.begin(), groups.end()}};
}

bool looks_deadlocked(const Scene& scene) { return !Waits(scene, 0, true).cycle().empty(); }

}  // namespace rw::watchdog

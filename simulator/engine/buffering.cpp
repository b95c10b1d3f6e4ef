#include "engine/buffering.hpp"

#include <algorithm>
#include <unordered_set>

#include "engine/hang_graph.hpp"

namespace rw::sim {
namespace {

// NCCL lets a sender run this far ahead on a connection. A slot is smaller on most links.
constexpr std::uint64_t nccl_slots = 8;
constexpr std::uint64_t nccl_slot_bytes = std::uint64_t{512} * 1024;
// The longest send that was seen to end with no recv, over all versions and transports.
constexpr std::uint64_t ucx_most_eager_bytes = 580'080;

enum class Lengths : std::uint8_t { as_they_are, short_enough };

// From the call, since a recorded one has no memory.
std::uint64_t bytes_sent(const Op& op) { return op.call.count * op.call.type.size; }

bool only_sends(const Op& op) {
  if (op.call.bookkeeping) return false;
  const bool names_itself = op.call.peer == op.member.rank;
  return op.call.kind == RW_OP_SEND ? !names_itself
                                    : op.call.kind == RW_OP_BROADCAST && names_itself;
}

// Gloo broadcasts down a binomial tree, and its root waits for its own children only.
bool children_have_started(const Op& root) {
  const std::span<const OpPtr> ops = root.meeting->ops;
  for (std::size_t step = 1; step < ops.size(); step *= 2) {
    const OpPtr& child = ops[(static_cast<std::size_t>(root.member.rank) + step) % ops.size()];
    if (!child || !child->started) return false;
  }
  return true;
}

class Room {
 public:
  explicit Room(Lengths lengths) : lengths_(lengths) {}

  /// For a pending operation, whatever it is queued behind.
  bool fits(const Op& op) {
    if (op.ended || op.meeting == nullptr || !only_sends(op)) return false;
    const Meeting& meeting = *op.meeting;
    if (meeting.group == nullptr || meeting.fate != Meeting::Fate::completes) return false;
    if (meeting.has_contact_waiter && !meeting.all_issued()) return false;  // not connected yet
    const Model model = meeting.group->model;
    if (model == Model::ucx) return bytes_of(op) <= ucx_most_eager_bytes;
    if (model == Model::gloo) {
      return lengths_ == Lengths::as_they_are && !meeting.is_transfer && children_have_started(op);
    }
    if (counted_.insert(meeting.group).second) count_slots(*meeting.group);
    return within_slots_.contains(&op);
  }

 private:
  [[nodiscard]] std::uint64_t bytes_of(const Op& op) const {
    return lengths_ == Lengths::as_they_are ? bytes_sent(op) : 0;
  }

  // A message keeps its slots until its meeting is held.
  void count_slots(const Group& group) {
    std::map<std::array<int, 2>, std::uint64_t> used;  // by connection; broadcasts share the ring
    for (const Meeting& meeting : group.meetings) {
      const Call& call = *meeting.first_call;
      if (!meeting.is_transfer && call.kind != RW_OP_BROADCAST) continue;
      const OpPtr& op = meeting.ops[meeting.is_transfer ? 0 : static_cast<std::size_t>(call.peer)];
      if (!op) continue;
      std::uint64_t& slots = used[meeting.is_transfer ? meeting.endpoints : std::array{-1, -1}];
      slots += std::max<std::uint64_t>((bytes_of(*op) + nccl_slot_bytes - 1) / nccl_slot_bytes, 1);
      if (slots <= nccl_slots) within_slots_.insert(op.get());
    }
  }

  Lengths lengths_;
  std::unordered_set<const Group*> counted_;
  std::unordered_set<const Op*> within_slots_;
};

// Passes every operation that a short message would let end off as ended, while it lasts.
class AsIfBuffered {
 public:
  explicit AsIfBuffered(const std::vector<Process>& processes) {
    Room room(Lengths::short_enough);
    const auto has_ended = [](const OpPtr& earlier) { return earlier->ended; };
    for (const Process& process : processes) {
      for (const OpPtr& op : process.pending) {
        if (!std::ranges::all_of(op->after, has_ended) || !room.fits(*op)) continue;
        op->ended = true;
        ops_.push_back(op.get());
      }
    }
  }
  ~AsIfBuffered() {
    for (Op* op : ops_) op->ended = false;
  }
  AsIfBuffered(const AsIfBuffered&) = delete;
  AsIfBuffered& operator=(const AsIfBuffered&) = delete;

  [[nodiscard]] std::span<Op* const> ops() const { return ops_; }

 private:
  std::vector<Op*> ops_;
};

bool is_among(const Op& op, const Finding& finding) {
  return std::ranges::any_of(finding.calls, [&](const Finding::Call& call) {
    return call.line == static_cast<int>(op.call.site.line) && call.op == op.call.name() &&
           std::ranges::binary_search(call.ranks, op.world_rank);
  });
}

std::string buffering_note(const Op& op) {
  const Model model = op.meeting->group->model;
  const std::uint64_t most =
      model == Model::nccl ? nccl_slots * nccl_slot_bytes : ucx_most_eager_bytes;
  return fmt::format(
      "this hang depends on buffering: {} may buffer a short {}, and rank {} then gets past the "
      "one at {}{} {}. So this code can work while messages fit the buffer, and hang beyond",
      model == Model::nccl ? "NCCL" : "UCX", op.call.name(), op.world_rank, describe(op.call.site),
      bytes_sent(op) > most ? ", but never at its length of" : ", of",
      counted(bytes_sent(op), "byte"));
}

}  // namespace

bool is_buffered_as_a_rule(const Op& op) {
  return op.call.kind == RW_OP_SEND &&
         static_cast<std::int64_t>(bytes_sent(op)) <= rules_of(op.group->model).eager_bytes;
}

std::vector<Op*> find_bufferable(const std::vector<Process>& processes) {
  Room room(Lengths::as_they_are);
  std::vector<Op*> ops;
  for (const Process& process : processes) {
    for (const OpPtr& op : process.pending) {
      if (op->started && room.fits(*op)) ops.push_back(op.get());
    }
  }
  return ops;
}

void note_buffering(std::vector<Finding>& hangs, const std::vector<Process>& processes,
                    const MayRun& may_run) {
  if (hangs.empty()) return;
  const AsIfBuffered buffered(processes);
  if (buffered.ops().empty()) return;
  const HangGraph graph(processes, may_run);
  std::set<int> still_stuck;
  for (const Thread* thread : graph.stuck_threads()) {
    const Process& process = *thread->process;
    for (int i = 0; i < process.rank_count; ++i) still_stuck.insert(process.first_rank + i);
  }
  for (Finding& hang : hangs) {
    if (std::ranges::any_of(hang.ranks, [&](int rank) { return still_stuck.contains(rank); }))
      continue;
    const auto op =
        std::ranges::find_if(buffered.ops(), [&](const Op* one) { return is_among(*one, hang); });
    if (op != buffered.ops().end()) hang.notes.push_back(buffering_note(**op));
  }
}

}  // namespace rw::sim

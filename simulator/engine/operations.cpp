// An operation's way from its issue, through its streams and its meeting, to its end.
#include "analysis/matching.hpp"
#include "engine/crossings.hpp"
#include "engine/data.hpp"
#include "engine/engine.hpp"
#include "engine/hazards.hpp"
#include "support/prefetch.hpp"

namespace rw::sim {
namespace {

void follow(Op& op, const Stream& stream) {
  for (const OpPtr& earlier : stream) {
    if (!earlier->delivered) op.after.push_back(earlier);
  }
}

Meeting& new_meeting(Group& group, std::size_t places) {
  Meeting& meeting = group.meetings.emplace_back();
  meeting.group = &group;
  meeting.position = std::prev(group.meetings.end());
  meeting.ops.resize(places);
  return meeting;
}

Meeting& collective_meeting(Group& group, std::uint64_t sequence) {
  const std::uint64_t index = sequence - group.first_forming;
  if (index == group.forming.size())
    group.forming.push_back(&new_meeting(group, group.members.size()));
  Meeting& meeting = *group.forming[index];
  if (meeting.issued + 1 == meeting.ops.size()) {
    group.forming.pop_front();
    ++group.first_forming;
  }
  return meeting;
}

Meeting& transfer_meeting(Group& group, const Op& op, std::size_t place) {
  std::array endpoints{op.call.peer, op.call.peer};
  endpoints[place] = op.member.rank;
  const std::uint32_t tag = rules_of(group.model).on_gpu ? 0 : op.call.tag;
  const auto lane = group.forming_transfers.try_emplace({endpoints[0], endpoints[1], tag}).first;
  std::deque<Meeting*>& forming = lane->second;
  if (forming.empty() || forming.front()->ops[place] != nullptr) {
    Meeting& meeting = *forming.emplace_back(&new_meeting(group, 2));
    meeting.is_transfer = true;
    meeting.endpoints = endpoints;
    return meeting;
  }
  Meeting& meeting = *forming.front();
  forming.pop_front();
  if (forming.empty()) group.forming_transfers.erase(lane);
  return meeting;
}

}  // namespace

Time time_of(const Meeting& meeting) {
  Time time = 0;
  for (const OpPtr& op : meeting.ops) {
    if (op) time = std::max(time, op->issue_time);
  }
  return time;
}

std::optional<Finding> find_mismatch(const Meeting& meeting, std::vector<const Call*>& calls,
                                     Effect& effect) {
  const Group& group = *meeting.group;
  calls.clear();
  for (const OpPtr& op : meeting.ops) calls.push_back(op ? &op->call : nullptr);
  auto finding = meeting.is_transfer ? compare_transfer(group.identity, *calls[0], *calls[1])
                                     : compare_collective(group.identity, calls, group.history);
  if (finding) {
    Consequence consequence = consequence_of(group.model, finding->kind, calls);
    if (!meeting.is_transfer) show_crossing(group, *finding);
    finding->notes.push_back(std::move(consequence.note));
    effect = consequence.effect;
  }
  return finding;
}

void Engine::on(Thread& thread, Issue& request) {
  if (request.submissions.empty()) return;
  if (!within_stop_after(thread, request)) {
    thread.state = Thread::State::halted;
    report_.stopped_early = true;
    return;
  }
  Process& process = *thread.process;
  idle_nudges_ = 0;
  SmallVector<OpPtr> batch;
  for (Submission& submission : request.submissions) {
    Group& group = group_of(thread, submission.member);
    Op& op = *batch.emplace_back(new Op(std::move(submission)));
    op.process = &process;
    op.group = &group;
    op.world_rank = group.identity.world_rank(op.member.rank);
    op.issue_time = op.time = thread.clock;
    if (!op.call.bookkeeping) {
      ++operations_of_rank_[static_cast<std::size_t>(op.world_rank)];
      strictest_model_ = std::min(strictest_model_.value_or(group.model), group.model);
    }
    process.last_call = op.call.name();
    process.last_site = op.call.site;
  }
  order(batch);
  for (const OpPtr& op : batch) {
    const Op* rival = check_memory(*op, ++visits_);
    if (rival != nullptr && ledger_.record(explain_conflict(*op, *rival), thread.clock)) {
      thread.state = Thread::State::halted;
    }
    process.pending.push_back(op);
  }
  if (thread.state == Thread::State::halted) return;

  thread.awaited.clear();
  for (const OpPtr& op : batch) {
    if (enter_meeting(op)) thread.awaited.push_back(op);
  }
  run_startable();
  if (thread.awaited.empty()) return;
  thread.state = Thread::State::contacting;
  try_to_resume(thread);
}

bool Engine::within_stop_after(const Thread& thread, const Issue& request) {
  if (stop_after_ == 0) return true;
  const MemberId member = request.submissions.front().member;
  const int rank = group_of(thread, member).identity.world_rank(member.rank);
  return operations_of_rank_[static_cast<std::size_t>(rank)] < stop_after_;
}

void Engine::order(std::span<const OpPtr> batch) {
  const auto on_gpu = [](const Op& op) { return rules_of(op.group->model).on_gpu; };
  const auto for_each_stream = [&](const Op& op, auto visit) {
    Member& member = op.group->member(op.member.rank);
    if (!on_gpu(op) && is_transfer(op.call.kind)) {
      return visit(member.lanes[{op.call.kind, op.call.peer, op.call.tag}]);
    }
    visit(member.queue);
    if (op.stream != 0) visit(op.process->streams[op.stream]);
  };
  // On a GPU a batch starts as one, so its operations wait for what came before and not for each
  // other. Elsewhere each simply takes its turn.
  for (const OpPtr& op : batch) {
    for_each_stream(*op, [&](Stream& stream) {
      follow(*op, stream);
      if (on_gpu(*op)) return;
      stream.clear();
      stream.push_back(op);
    });
  }
  for (const OpPtr& op : batch) {
    if (!on_gpu(*op)) continue;
    for_each_stream(*op, [&](Stream& stream) {
      if (!stream.empty() && stream.back()->batch != op->batch) stream.clear();
      stream.push_back(op);
    });
  }
}

// True if this is a first contact, which blocks the calling thread.
bool Engine::enter_meeting(const OpPtr& op) {
  Group& group = *op->group;
  Member& member = group.member(op->member.rank);
  const Rules rules = rules_of(group.model);
  Call& call = op->call;
  const bool transfers = is_transfer(call.kind);
  op->sequence = transfers ? member.transfers[{call.kind, call.peer}]++ : member.collectives++;

  auto place = static_cast<std::size_t>(op->member.rank);
  bool is_first_contact = op->sequence == 0;
  if (transfers) {
    place = call.kind == RW_OP_SEND ? 0 : 1;
    op->eager = call.kind == RW_OP_SEND && call.peer != op->member.rank &&
                static_cast<std::int64_t>(op->memory.input.size()) <= rules.eager_bytes;
  } else {
    member.counter.number(call);
    // Opening meets the others too, but NCCL connects only when a collective needs it.
    is_first_contact = !call.bookkeeping && !std::exchange(member.has_contacted_all, true);
  }
  Meeting& meeting =
      transfers ? transfer_meeting(group, *op, place) : collective_meeting(group, op->sequence);
  meeting.ops[place] = op;
  op->meeting = &meeting;
  if (++meeting.issued == meeting.ops.size()) match(meeting);

  for (const OpPtr& earlier : op->after) {
    if (earlier->ended) continue;
    earlier->followers.push_back(op.get());
    ++op->blockers;
  }
  if (op->blockers == 0) startable_.push_back(op.get());
  const bool blocks = is_first_contact && rules.first_contact_blocks;
  meeting.has_contact_waiter = meeting.has_contact_waiter || blocks;
  return blocks;
}

void Engine::match(Meeting& meeting) {
  Group& group = *meeting.group;
  Effect effect = Effect::completes;
  if (auto finding = find_mismatch(meeting, calls_, effect)) {
    if (effect == Effect::hangs) meeting.fate = Meeting::Fate::hangs;
    if (effect == Effect::fails) {
      meeting.fate = Meeting::Fate::fails;
      const auto failure = std::make_shared<const Finding>(*finding);
      for (const OpPtr& op : meeting.ops) {
        if (!op->eager) op->failure = failure;
      }
    }
    if (ledger_.record(std::move(*finding), time_of(meeting))) meeting.fate = Meeting::Fate::halted;
  } else if (!meeting.is_transfer) {
    group.history.record(meeting.ops.front()->call);
    note_crossing(meeting);
  }
  if (group.halted) meeting.fate = Meeting::Fate::halted;
  const Time time = time_of(meeting);
  if (!meeting.is_transfer) group.matched_time = std::max(group.matched_time, time);
  for (const OpPtr& op : meeting.ops) op->contact_time = time;
  if (meeting.has_contact_waiter) {
    for (const OpPtr& op : meeting.ops) poke(*op->process);
  }
}

void Engine::run_startable() {
  while (!startable_.empty()) {
    Op& op = *startable_.back();
    startable_.pop_back();
    start(op);
  }
}

void Engine::start(Op& op) {
  Meeting& meeting = *op.meeting;
  for (const OpPtr& earlier : op.after) op.time = std::max(op.time, earlier->time);
  read_input(op);
  if (op.eager) {
    auto finding = find_unwritten(*meeting.group, {meeting.ops.data(), 1});
    if (finding && ledger_.record(std::move(*finding), op.time + 1)) {
      meeting.fate = Meeting::Fate::halted;
      op.eager = false;
    } else {
      end(op, op.time + 1);
    }
  }
  if (++meeting.started == meeting.ops.size()) hold(meeting);
}

void Engine::hold(Meeting& meeting) {
  if (meeting.fate == Meeting::Fate::hangs || meeting.fate == Meeting::Fate::halted) return;
  Time time = 0;
  for (const OpPtr& op : meeting.ops) time = std::max(time, op->time + 1);
  if (meeting.fate == Meeting::Fate::completes) {
    auto finding =
        meeting.ops[0]->eager ? std::nullopt : find_unwritten(*meeting.group, meeting.ops);
    if (finding && ledger_.record(std::move(*finding), time)) {
      meeting.fate = Meeting::Fate::halted;
      return;
    }
    compute_outputs(meeting);
  }
  for (OpPtr& op : meeting.ops) {
    constexpr std::ptrdiff_t ahead = 4;
    if (&meeting.ops.back() - &op >= ahead) prefetch((&op)[ahead].get());
    op->meeting = nullptr;
    op->input.reset();
    if (!op->ended) end(*op, time);
    op.reset();  // while it is in the cache
  }
  meeting.group->meetings.erase(meeting.position);
}

void Engine::end(Op& op, Time time) {
  op.ended = true;
  op.time = time;
  for (Op* follower : op.followers) {
    if (--follower->blockers == 0) startable_.push_back(follower);
  }
  op.followers.clear();
  if (op.delivered) op.after.clear();
  poke(*op.process);
}

}  // namespace rw::sim

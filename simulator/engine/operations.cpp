// An operation's way from its issue, through its streams and its meeting, to its end.
#include "analysis/matching.hpp"
#include "engine/buffering.hpp"
#include "engine/data.hpp"
#include "engine/engine.hpp"
#include "engine/hazards.hpp"
#include "engine/journal.hpp"
#include "faults/faults.hpp"

namespace rw::sim {
namespace {

void queue_behind(Op& op, const Stream& stream) {
  for (const OpPtr& earlier : stream) {
    if (!earlier->delivered) op.after.push_back(earlier);
  }
}

[[gnu::noinline]] Meeting& new_meeting(Group& group, std::size_t places) {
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
  RecycledList<Meeting*>& forming = lane->second;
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

void take_place(Meeting& meeting, std::size_t place, const OpPtr& op) {
  meeting.ops[place] = op;
  op->meeting = &meeting;
  ++meeting.issued;
  meeting.issue_time = std::max(meeting.issue_time, op->issue_time);
  if (meeting.first_call == nullptr) {
    meeting.first_call = &op->call;
  } else if (!meeting.first_call->is_repeated_by(op->call)) {
    meeting.is_uniform = false;
  }
}

// These two give whether it is a first contact.
bool enter_collective(const OpPtr& op) {
  Member& member = *op->membership;
  op->sequence = member.collectives++;
  member.counter.number(op->call);
  take_place(collective_meeting(*op->group, op->sequence),
             static_cast<std::size_t>(op->member.rank), op);
  // Opening meets the others too, but NCCL connects only when a collective needs it.
  return !op->call.bookkeeping && !std::exchange(member.has_contacted_all, true);
}

[[gnu::noinline]] bool enter_transfer(const OpPtr& op) {
  const Call& call = op->call;
  op->sequence = op->membership->transfers[{call.kind, call.peer}]++;
  op->eager = call.peer != op->member.rank && is_buffered_as_a_rule(*op);
  const std::size_t place = call.kind == RW_OP_SEND ? 0 : 1;
  take_place(transfer_meeting(*op->group, *op, place), place, op);
  return op->sequence == 0;
}

[[gnu::noinline]] Stream& lane_of(const Op& op) {
  return op.membership->lanes[{op.call.kind, op.call.peer, op.call.tag}];
}

[[gnu::noinline]] Stream& named_stream_of(const Op& op) { return op.process->streams[op.stream]; }

[[gnu::noinline]] void await_blockers(Op& op) {
  for (const OpPtr& earlier : op.after) {
    if (earlier->ended) continue;
    earlier->followers.push_back(&op);
    ++op.blockers;
  }
}

}  // namespace

std::optional<Finding> find_mismatch(const Meeting& meeting, std::vector<const Call*>& calls,
                                     Effect& effect) {
  const Group& group = *meeting.group;
  calls.clear();
  for (const OpPtr& op : meeting.ops) calls.push_back(op ? &op->call : nullptr);
  auto finding = meeting.is_transfer ? compare_transfer(group.identity, *calls[0], *calls[1])
                                     : compare_collective(group.identity, calls, group.history);
  if (finding) {
    Consequence consequence = consequence_of(group.model, finding->kind, calls);
    if (!meeting.is_transfer) group.crossing.show(*finding);
    finding->notes.push_back(std::move(consequence.note));
    effect = consequence.effect;
  }
  return finding;
}

void Engine::on(Thread& thread, Issue& request) {
  if (request.submissions.empty()) return;
  // Refuses a stranger's call before any of the batch is pending.
  for (const Submission& submission : request.submissions) group_of(thread, submission.member);
  issue_batch(thread, request.submissions);
}

// Flattened, which folds the loops over a batch away.
[[gnu::flatten]] void Engine::issue(Thread& thread, Submission&& submission) {
  const Asking asking(*this, thread);
  issue_batch(thread, {&submission, 1});
  // A receiver that lost its turn at every message would fall ever further behind eager sends.
  while (!held_.empty() && held_.back().ops.size() <= 2) release_next();
}

void Engine::issue_batch(Thread& thread, std::span<Submission> submissions) {
  if (!within_stop_after(thread, submissions.front().member)) {
    thread.state = Thread::State::halted;
    report_.stopped_early = true;
    return;
  }
  if (faults_ && faults_->intercept(thread, submissions)) return;
  idle_nudges_ = 0;
  for (Submission& submission : submissions) admit(thread, std::move(submission));
  const SmallVector<OpPtr>& pending = thread.process->pending;
  const std::span batch(pending.end() - submissions.size(), submissions.size());
  order(batch);
  if (pending.size() > 1) check_hazards(thread, pending.size() - batch.size());
  if (chooser_ && !schedule_admits(batch)) thread.state = Thread::State::halted;
  if (thread.state == Thread::State::halted) return;

  // A match may deliver to another thread of the process, which shortens `pending` from the front.
  for (std::size_t left = batch.size(); left > 0; --left) {
    const OpPtr op = *(pending.end() - left);
    if (enter_meeting(op)) thread.awaited.push_back(op);
  }
  run_startable();
  if (thread.awaited.empty()) return;
  thread.state = Thread::State::contacting;
  try_to_resume(thread);
}

bool Engine::within_stop_after(const Thread& thread, MemberId member) {
  if (stop_after_ == 0) return true;
  const int rank = group_of(thread, member).identity.world_rank(member.rank);
  return operations_of_rank_[static_cast<std::size_t>(rank)] < stop_after_;
}

void Engine::admit(Thread& thread, Submission&& submission) {
  Process& process = *thread.process;
  Group& group = group_of(thread, submission.member);
  Op& op = *process.pending.emplace_back(new Op(std::move(submission)));
  op.process = &process;
  op.group = &group;
  op.membership = &group.member(op.member.rank);
  op.world_rank = group.identity.world_rank(op.member.rank);
  op.issue_time = op.time = thread.clock;
  if (!op.call.bookkeeping) {
    ++operations_of_rank_[static_cast<std::size_t>(op.world_rank)];
    if (!strictest_model_ || group.model < *strictest_model_) strictest_model_ = group.model;
  }
  process.last_call = op.call.name();
  process.last_site = op.call.site;
  if (on_issue) [[unlikely]]
    on_issue(op, thread);
}

// Of the pending operations from `first` on, each against those before it.
[[gnu::noinline]] void Engine::check_hazards(Thread& thread, std::size_t first) {
  const std::span<const OpPtr> pending = thread.process->pending;
  for (std::size_t i = first; i < pending.size(); ++i) {
    Op& op = *pending[i];
    const Op* rival = check_memory(op, pending.first(i), ++visits_);
    if (rival != nullptr && ledger_.record(explain_conflict(op, *rival), thread.clock)) {
      thread.state = Thread::State::halted;
    }
  }
}

void Engine::order(std::span<const OpPtr> batch) {
  const auto on_gpu = [](const Op& op) { return rules_of(op.group->model).on_gpu; };
  const auto for_each_stream = [&](const Op& op, auto visit) {
    if (!on_gpu(op) && is_transfer(op.call.kind)) return visit(lane_of(op));
    visit(op.membership->queue);
    if (op.stream != 0) visit(named_stream_of(op));
  };
  // On a GPU a batch starts as one, so its operations wait for what came before and not for each
  // other. Elsewhere each simply takes its turn.
  for (const OpPtr& op : batch) {
    for_each_stream(*op, [&](Stream& stream) {
      queue_behind(*op, stream);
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
  const bool is_first_contact =
      is_transfer(op->call.kind) ? enter_transfer(op) : enter_collective(op);
  const bool blocks = is_first_contact && rules_of(op->group->model).first_contact_blocks;
  Meeting& meeting = *op->meeting;
  if (journal_) journal_->keep(op);
  if (chooser_) choose_at_issue(*op);
  if (blocks) meeting.has_contact_waiter = true;
  if (meeting.all_issued()) match(meeting);
  if (!op->after.empty()) await_blockers(*op);
  if (op->blockers == 0) startable_.push_back(op.get());
  return blocks;
}

[[gnu::noinline]] void Engine::match(Meeting& meeting) {
  Group& group = *meeting.group;
  // In an uneven collective, equal calls need not fit each other.
  const bool surely_fits = meeting.is_uniform && !is_uneven(meeting.first_call->kind);
  Effect effect = Effect::completes;
  if (auto finding = surely_fits ? std::nullopt : find_mismatch(meeting, calls_, effect)) {
    report_mismatch(meeting, std::move(*finding), effect);
  } else if (!meeting.is_transfer && !meeting.ops.front()->call.bookkeeping) {
    group.history.record(meeting.ops.front()->call);
    if (surely_fits) {
      group.crossing.note_same_line();
    } else {
      group.crossing.note(group.identity, calls_);
    }
  }
  if (group.halted) meeting.fate = Meeting::Fate::halted;
  if (!meeting.is_transfer) group.matched_time = std::max(group.matched_time, meeting.issue_time);
  if (!meeting.has_contact_waiter) return;
  for (const OpPtr& op : meeting.ops) op->contact_time = meeting.issue_time;
  for (const OpPtr& op : meeting.ops) poke(*op->process);
}

[[gnu::cold]] void Engine::report_mismatch(Meeting& meeting, Finding&& finding, Effect effect) {
  if (effect == Effect::hangs) meeting.fate = Meeting::Fate::hangs;
  if (effect == Effect::fails) {
    meeting.fate = Meeting::Fate::fails;
    const auto failure = std::make_shared<const Finding>(finding);
    for (const OpPtr& op : meeting.ops) {
      if (!op->eager) op->failure = failure;
    }
  }
  if (ledger_.record(std::move(finding), meeting.issue_time)) meeting.fate = Meeting::Fate::halted;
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
  if (!op.sources.empty()) read_input(op);
  op.started = true;
  if (op.input && !op.input->marks.empty()) meeting.has_marks = true;
  if (op.eager) send_eagerly(op);
  if (reduces(op.call.kind)) reduce_so_far(meeting);
  meeting.end_time = std::max(meeting.end_time, op.time + 1);
  if (++meeting.started == meeting.ops.size()) hold(meeting);
}

[[gnu::noinline]] void Engine::send_eagerly(Op& op) {
  Meeting& meeting = *op.meeting;
  const OpPtr sender(&op);
  auto finding = find_unwritten(*meeting.group, {&sender, 1});
  if (finding && ledger_.record(std::move(*finding), op.time + 1)) {
    meeting.fate = Meeting::Fate::halted;
    op.eager = false;
  } else {
    end(op, op.time + 1);
  }
}

[[gnu::noinline]] void Engine::hold(Meeting& meeting) {
  if (faults_ && faults_->prevents(meeting)) meeting.fate = Meeting::Fate::halted;
  if (meeting.fate == Meeting::Fate::hangs || meeting.fate == Meeting::Fate::halted) return;
  if (meeting.fate == Meeting::Fate::completes) {
    const bool is_suspect = meeting.has_marks && !meeting.ops[0]->eager;
    auto finding = is_suspect ? find_unwritten(*meeting.group, meeting.ops) : std::nullopt;
    if (finding && ledger_.record(std::move(*finding), meeting.end_time)) {
      meeting.fate = Meeting::Fate::halted;
      return;
    }
    compute_outputs(meeting);
    if (faults_) faults_->tear(meeting);
  }
  // Its group may be closed before its last operation is released.
  held_.splice(held_.end(), std::exchange(meeting.group, nullptr)->meetings, meeting.position);
}

void Engine::release_next() {
  Meeting& meeting = held_.front();
  const OpPtr op = std::move(meeting.ops[meeting.released++]);
  op->meeting = nullptr;
  op->input.reset();
  if (meeting.output && !op->memory.output.empty()) op->output = meeting.output;
  if (!op->ended) end(*op, meeting.end_time);
  if (meeting.released == meeting.ops.size()) held_.pop_front();
  run_startable();
}

Thread* Engine::next_woken() {
  while (woken_.empty()) {
    if (held_.empty()) return nullptr;
    release_next();
  }
  Thread* thread = woken_.front();
  woken_.pop_front();
  return thread;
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

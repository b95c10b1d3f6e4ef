#include "replay/player.hpp"

#include <algorithm>

namespace rw::replay {
namespace {

using sim::Op;
using sim::OpPtr;
using sim::Thread;

// Numbers the processes in the order of their first ranks.
std::vector<int> number_processes(const Recording& recording) {
  std::unordered_map<std::uint64_t, int> numbers;
  std::vector<int> process_of_trace;
  for (const Trace& trace : recording.traces) {
    const int next = static_cast<int>(numbers.size());
    process_of_trace.push_back(numbers.try_emplace(trace.process, next).first->second);
  }
  return process_of_trace;
}

// With one more for what is unknown.
std::vector<int> nodes_for(const std::vector<int>& process_of_trace) {
  const int last = process_of_trace.empty() ? -1 : std::ranges::max(process_of_trace);
  return std::vector<int>(static_cast<std::size_t>(last + 2));
}

// Ranks of one process take their turns apart, so each needs batches of its own.
std::uint64_t batch_of(const Trace& trace, const Step& step) {
  return hash_of(trace.rank) + step.batch;
}

sim::Submission submission_for(const Runner& runner, const Step& step) {
  sim::Submission submission;
  submission.member = Player::member_of(runner.trace->seats[step.seat]);
  submission.batch = batch_of(*runner.trace, step);
  submission.stream = step.stream;
  submission.call = *step.call;
  return submission;
}

// Whatever it issued after a mismatch could only echo that.
bool has_met_error(Runner& runner) {
  for (; runner.oldest_open < runner.unsettled.size(); ++runner.oldest_open) {
    const Op& op = *runner.unsettled[runner.oldest_open].op;
    if (!op.ended) return op.meeting != nullptr && op.meeting->fate == sim::Meeting::Fate::halted;
  }
  return false;
}

bool is_answered(const OpPtr& op) { return op->meeting == nullptr || op->meeting->all_issued(); }

}  // namespace

Player::Player(const sim::Options& options, const Recording& recording, const Alignment& alignment)
    : Player(options, recording, alignment, number_processes(recording)) {}

Player::Player(const sim::Options& options, const Recording& recording, const Alignment& alignment,
               const std::vector<int>& process_of_trace)
    : recording_(recording),
      alignment_(alignment),
      engine_(options, nodes_for(process_of_trace)),
      is_reported_(alignment.mismatches.size()),
      stops_ranks_(alignment.mismatches.size()) {
  for (std::size_t i = 0; i < recording.traces.size(); ++i) {
    const Trace& trace = recording.traces[i];
    Thread& thread = engine_.add_thread(process_of_trace[i], i);
    sim::Process& process = *thread.process;
    if (process.threads.size() == 1) {
      process.first_rank = trace.rank;
    } else if (trace.rank == process.first_rank + process.rank_count) {
      ++process.rank_count;
    }
    runners_.push_back({&trace, &thread});
  }
  unknown_ = engine_.add_thread(engine_.processes().back().index, runners_.size()).process;
  unknown_->first_rank = unknown_->rank_count = 0;
  add_groups();
}

void Player::add_groups() {
  std::vector<sim::Process*> if_seatless(static_cast<std::size_t>(recording_.size), unknown_);
  for (const Runner& runner : runners_) {
    if (!runner.trace->has_every_seat) continue;
    if_seatless[static_cast<std::size_t>(runner.trace->rank)] = runner.thread->process;
  }
  for (const RecordedGroup& recorded : recording_.groups) {
    GroupIdentity identity = recorded.identity;
    identity.id = member_of({groups_.size()}).group;
    std::vector<sim::Process*> members;
    for (int rank = 0; rank < identity.size; ++rank) {
      members.push_back(if_seatless[static_cast<std::size_t>(identity.world_rank(rank))]);
    }
    sim::Group& group = engine_.add_group(std::move(identity), members);
    group.model = recorded.model;
    group.history = alignment_.agreed[groups_.size()];
    groups_.push_back(&group);
  }
  for (const Runner& runner : runners_) {
    for (const Seat& seat : runner.trace->seats) {
      sim::Member& member = groups_[seat.group]->member(seat.rank);
      member.process = runner.thread->process;
      // A first contact that did block is on record as a wait.
      member.has_contacted_all = true;
      for (const record::Traffic& traffic : seat.traffic) {
        member.transfers[{RW_OP_SEND, traffic.peer}] = 1;
        member.transfers[{RW_OP_RECV, traffic.peer}] = 1;
      }
    }
  }
}

// A rank waits for each done call at once, which keeps ranks in step and findings in causal order.
// The real one may have waited later, or been let past by a buffer, so such waits are then ended by
// force. Those for transfers are the likelier ones.
void Player::play() {
  for (Runner& runner : runners_) run(runner);
  for (;;) {
    while (const Thread* woken = engine_.next_woken()) run(runners_[woken->tag]);
    if (!next_turns_.empty()) {
      Runner& runner = *next_turns_.front();
      next_turns_.pop_front();
      run(runner);
      continue;
    }
    const bool wants_transfers = !blocked_[0].empty();
    std::vector<Runner*>& blocked = blocked_[wants_transfers ? 0 : 1];
    if (blocked.empty()) break;
    for (Runner* runner : std::exchange(blocked, {})) {
      runner->is_listed[wants_transfers ? 0 : 1] = false;
      const SmallVector<OpPtr> awaited = runner->thread->awaited;
      if (awaited.empty() || is_transfer(awaited[0]->call.kind) != wants_transfers) continue;
      for (const OpPtr& op : awaited) force(*op);
    }
  }
  for (const Runner& runner : runners_) {
    for (const Fed& fed : runner.unsettled) {
      if (fed.step->outcome == Outcome::done) force(*fed.op);
    }
  }
  take_back_buffering();
}

// The model lets a short send end without its recv, but one that is on record as unfinished did
// not.
void Player::take_back_buffering() {
  for (const Runner& runner : runners_) {
    for (const Fed& fed : runner.unsettled) {
      Op& op = *fed.op;
      if (fed.step->outcome == Outcome::unfinished && op.eager && !is_answered(fed.op)) {
        op.eager = op.ended = false;
      }
    }
  }
}

void Player::run(Runner& runner) {
  const std::vector<Step>& steps = runner.trace->steps;
  Thread& thread = *runner.thread;
  thread.reply.deliveries.clear();
  if (has_met_error(runner)) thread.state = Thread::State::halted;
  const std::size_t unsettled = runner.unsettled.size();
  while (runner.next < steps.size() && thread.state == Thread::State::running) {
    // Ranks that do not wait take turns, or each would have all its calls open at once.
    if (runner.unsettled.size() > unsettled) return next_turns_.push_back(&runner);
    const Step& step = steps[runner.next];
    if (step.call != nullptr && step.is_fed) {
      issue_batch(runner);
    } else {
      pass_over(runner, step);
      ++runner.next;
    }
  }
}

void Player::pass_over(Runner& runner, const Step& step) {
  Thread& thread = *runner.thread;
  if (step.call == nullptr) {
    const sim::MemberId member = member_of(runner.trace->seats[step.seat]);
    engine_.handle(thread, sim::StreamWait{member, step.stream, batch_of(*runner.trace, step)});
    return;
  }
  thread.clock += 2;  // as for an issue and a wait
  thread.process->last_call = step.call->name();
  thread.process->last_site = step.call->site;
  const auto found = alignment_.mismatch_at.find(&step);
  if (found == alignment_.mismatch_at.end()) return;
  const std::size_t index = found->second;
  if (!is_reported_[index]) {
    is_reported_[index] = true;
    stops_ranks_[index] = engine_.record(alignment_.mismatches[index], thread.clock);
  }
  if (stops_ranks_[index]) thread.state = Thread::State::halted;
}

// The engine counts on from the batch's first collective in each group.
void Player::number_from_record(const Runner& runner) {
  for (auto step = batch_.rbegin(); step != batch_.rend(); ++step) {
    if (is_transfer((*step)->call->kind) || (*step)->number == 0) continue;
    const Seat& seat = runner.trace->seats[(*step)->seat];
    groups_[seat.group]->member(seat.rank).counter = CollectiveCounter((*step)->number - 1);
  }
}

void Player::issue_batch(Runner& runner) {
  const std::vector<Step>& steps = runner.trace->steps;
  Thread& thread = *runner.thread;
  const Step& first = steps[runner.next];
  batch_.clear();
  for (; runner.next < steps.size(); ++runner.next) {
    const Step& step = steps[runner.next];
    if (step.call == nullptr || step.batch != first.batch) break;
    if (step.is_fed) {
      batch_.push_back(&step);
    } else {
      pass_over(runner, step);
    }
  }
  if (thread.state != Thread::State::running) return;
  number_from_record(runner);
  if (batch_.size() == 1) {
    engine_.issue(thread, submission_for(runner, first));
  } else {
    sim::Issue issue;
    for (const Step* step : batch_) issue.submissions.push_back(submission_for(runner, *step));
    engine_.handle(thread, std::move(issue));
  }
  if (thread.state != Thread::State::running) return;

  const auto is_done = [](const Step* step) { return step->outcome == Outcome::done; };
  if (!std::ranges::all_of(batch_, is_done)) {
    const OpPtr* op = thread.process->pending.end() - batch_.size();
    for (const Step* step : batch_) runner.unsettled.push_back({step, *op++});
    return;
  }
  const std::uint64_t batch = batch_of(*runner.trace, first);
  engine_.wait(thread, {&batch, 1}, -1);
  thread.reply.deliveries.clear();
  if (thread.awaited.empty()) return;
  const std::size_t list = is_transfer(thread.awaited[0]->call.kind) ? 0 : 1;
  if (!std::exchange(runner.is_listed[list], true)) blocked_[list].push_back(&runner);
}

// What it was queued behind must have been over too, though its rank may not have noticed.
void Player::force(Op& op) {
  std::vector<OpPtr> chain{OpPtr(&op)};
  while (!chain.empty()) {
    const OpPtr last = chain.back();
    if (last->ended) {
      chain.pop_back();
      continue;
    }
    if (last->meeting == nullptr || last->meeting->fate == sim::Meeting::Fate::halted) return;
    const auto* ahead = std::ranges::find_if(last->after, [](auto& one) { return !one->ended; });
    if (ahead != last->after.end()) {
      chain.push_back(*ahead);
    } else if (engine_.abandon(*last)) {
      forced_.push_back(last);
    } else {
      return;
    }
  }
  if (forced_.size() < forced_limit_) return;
  std::erase_if(forced_, is_answered);
  forced_limit_ += forced_.size();
}

std::vector<OpPtr> Player::unanswered() const {
  std::vector<OpPtr> ops = forced_;
  std::erase_if(ops, is_answered);
  return ops;
}

}  // namespace rw::replay

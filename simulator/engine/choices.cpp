// Where the engine asks a schedule about what real backends leave open. A plain run never gets
// here.
#include <algorithm>

#include "engine/buffering.hpp"
#include "engine/chooser.hpp"
#include "engine/hazards.hpp"

namespace rw::sim {
namespace {

bool is_on_gpu(const Op& op) { return !op.call.bookkeeping && rules_of(op.group->model).on_gpu; }

// Whether `earlier` is the latest launch of another communicator on the device of `op`.
bool shares_device(const Op& op, const OpPtr& earlier) {
  const Stream& queue = earlier->membership->queue;
  return earlier->world_rank == op.world_rank && earlier->group != op.group &&
         earlier->batch != op.batch && earlier->membership->device == op.membership->device &&
         is_on_gpu(*earlier) && std::ranges::find(queue, earlier) != queue.end();
}

}  // namespace

void Engine::follow(const Schedule& schedule, std::uint64_t job) {
  chooser_ = std::make_unique<Chooser>(schedule, job);
}

Trail Engine::trail() const {
  Time end_time = 0;
  for (const Process& process : processes_) end_time = std::max(end_time, process.clock);
  return chooser_ ? chooser_->trail(end_time) : Trail{};
}

bool Engine::schedule_admits(std::span<const OpPtr> batch) {
  chooser_->set_ranks(std::max(report_.ranks, 1));
  if (std::ranges::all_of(batch, [&](const OpPtr& op) { return chooser_->admits(*op); }))
    return true;
  report_.stopped_early = true;  // or the others might poll for this rank until a limit
  return false;
}

// CUDA does not promise that streams run side by side, so a kernel may wait for all that were
// launched before it. It never waits for a later one: ranks that agree on one order are safe.
void Engine::choose_at_issue(Op& op) {
  if (!op.call.bookkeeping) op.eager = false;  // until `choose_buffering`
  if (!is_on_gpu(op) || op.process->pending.size() == 1) return;
  const std::uint64_t visit = ++visits_;
  mark_ancestors(op, visit);
  Stream ahead;
  for (const OpPtr& earlier : op.process->pending) {
    if (earlier->visit != visit && shares_device(op, earlier)) ahead.push_back(earlier);
  }
  if (!ahead.empty() && chooser_->holds_back(op, *ahead.back())) {
    op.after.append(ahead.begin(), ahead.end());
  }
}

// Moves the schedule's pick to the front of the thread's choices, which are in the seed's order.
void Engine::choose_work(Thread& thread, std::span<const Thread::Choice> as_given) {
  const auto place_in = [](auto& choices, const Thread::Choice& wanted) {
    return std::ranges::find_if(choices, [&](const Thread::Choice& choice) {
      return choice.begin == wanted.begin && choice.end == wanted.end;
    });
  };
  const auto seeded = place_in(as_given, thread.choices.front()) - as_given.begin();
  const std::size_t pick = chooser_->pick_work(thread, as_given, static_cast<std::size_t>(seeded));
  Thread::Choice* picked = place_in(thread.choices, as_given[pick]);
  std::rotate(thread.choices.begin(), picked, picked + 1);
}

std::vector<Op*> Engine::unweighed_buffering() const {
  std::vector<Op*> ops = find_bufferable(processes_);
  std::erase_if(ops, [&](const Op* op) { return chooser_->has_weighed(*op); });
  return ops;
}

// Buffering is put off until no rank can move. A `test` or `wait_any` holds out until then, so the
// program can see all that it could otherwise, and a send that meets its recv anyway is no choice.
bool Engine::choose_buffering() {
  while (woken_.empty()) {
    std::vector<Op*> ops = unweighed_buffering();
    std::erase_if(ops, [&](const Op* op) { return !chooser_->buffers(*op); });
    if (ops.empty()) return false;
    for (Op* op : ops) {
      op->eager = true;
      if (!op->memory.output.empty()) op->output = op->input;
      send_eagerly(*op);
    }
    run_startable();
    while (!held_.empty()) release_next();
  }
  return true;
}

}  // namespace rw::sim

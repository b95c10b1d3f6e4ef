// How threads wait, and when the host gets to see an operation's output.
#include <limits>

#include "engine/chooser.hpp"
#include "engine/engine.hpp"
#include "engine/hazards.hpp"
#include "faults/faults.hpp"
#include "support/hash.hpp"

namespace rw::sim {
namespace {

bool is_over(const Op& op) { return op.ended || op.delivered; }

bool has_ended(const Thread& thread, const Thread::Choice& choice) {
  // From the back, where the unfinished usually are.
  for (std::size_t i = choice.end; i > choice.begin; --i) {
    if (!is_over(*thread.awaited[i - 1])) return false;
  }
  return true;
}

void begin_wait(Thread& thread) {
  thread.state = Thread::State::waiting;
  thread.choices.clear();
  thread.takes_any = false;
}

[[gnu::noinline]] void leave_lane(const Op& op) {
  auto& lanes = op.membership->lanes;
  const auto lane = lanes.find({op.call.kind, op.call.peer, op.call.tag});
  if (lane != lanes.end() && lane->second.front().get() == &op) lanes.erase(lane);
}

}  // namespace

void Engine::on(Thread& thread, Wait& request) {
  await(thread, request.batches, request.timeout_ns);
}

[[gnu::flatten]] void Engine::wait(Thread& thread, std::span<const std::uint64_t> batches,
                                   std::int64_t timeout_ns) {
  const Asking asking(*this, thread);
  await(thread, batches, timeout_ns);
}

void Engine::await(Thread& thread, std::span<const std::uint64_t> batches,
                   std::int64_t timeout_ns) {
  if (batches.empty()) return;
  begin_wait(thread);
  for (const std::uint64_t batch : batches) {
    const std::size_t begin = thread.awaited.size();
    for (const OpPtr& op : thread.process->pending) {
      if (op->batch == batch) thread.awaited.push_back(op);
    }
    thread.choices.emplace_back(begin, thread.awaited.size());
  }
  const bool is_plain = batches.size() == 1 && timeout_ns < 0;
  if (is_plain || consult_seed(thread, timeout_ns)) try_to_resume(thread);
}

// Orders the thread's choices and sets its deadline. False if it was a test that is now answered.
[[gnu::noinline]] bool Engine::consult_seed(Thread& thread, std::int64_t timeout_ns) {
  const auto draw = [&](const Thread::Choice& choice) -> std::uint64_t {
    if (choice.begin == choice.end) return 0;  // another thread has just been given it
    const Op& op = *thread.awaited[choice.begin];
    return hash_of(report_.seed, op.identity(), op.tests);
  };
  if (thread.choices.size() > 1) {
    const SmallVector<Thread::Choice, 4> as_given(thread.choices.begin(), thread.choices.end());
    SmallVector<std::pair<std::uint64_t, std::size_t>, 4> draws;
    for (std::size_t i = 0; i < as_given.size(); ++i) draws.emplace_back(draw(as_given[i]), i);
    std::sort(draws.begin(), draws.end());
    for (std::size_t i = 0; i < draws.size(); ++i) thread.choices[i] = as_given[draws[i].second];
    if (chooser_ && !thread.awaited.empty()) choose_work(thread, as_given);
  }
  if (timeout_ns == 0 && !thread.awaited.empty()) {
    ++thread.awaited.front()->tests;
    const bool seeded = draw(thread.choices.front()) % 2 == 1;
    if (chooser_ ? chooser_->refuses_test(thread, seeded) : seeded) {
      wake(thread);
      return false;
    }
  }
  if (timeout_ns > 0 && chooser_) chooser_->note_timed_wait();
  if (timeout_ns >= 0) {
    // Polling passes ever more virtual time, so that it cannot keep another rank's timeout off.
    const std::int64_t tick = std::int64_t{1000} << std::min<std::uint64_t>(idle_nudges_, 20);
    constexpr std::int64_t forever = std::numeric_limits<std::int64_t>::max();
    thread.gives_up_at = virtual_ns_ + std::min(std::max(timeout_ns, tick), forever - virtual_ns_);
  }
  return true;
}

Stream& Engine::stream_of(Thread& thread, MemberId member, std::uintptr_t stream) {
  return stream != 0 ? thread.process->streams[stream]
                     : group_of(thread, member).member(member.rank).queue;
}

void Engine::on(Thread& thread, StreamWait& request) {
  Stream& stream = stream_of(thread, request.member, request.stream);
  stream.erase_if([](const OpPtr& op) { return op->delivered; });
  for (const OpPtr& op : thread.process->pending) {
    if (op->batch == request.batch) stream.push_back(op);
  }
}

void Engine::on(Thread& thread, Synchronize& request) {
  begin_wait(thread);
  thread.awaited = stream_of(thread, request.member, request.stream);
  if (request.stream == 0) {
    for (const auto& [key, lane] :
         group_of(thread, request.member).member(request.member.rank).lanes) {
      thread.awaited.append(lane.begin(), lane.end());
    }
  }
  thread.choices.push_back({0, thread.awaited.size()});
  try_to_resume(thread);
}

[[gnu::flatten]] void Engine::poke(Process& process) {
  for (Thread& thread : process.threads) try_to_resume(thread);
}

bool Engine::try_to_resume(Thread& thread) {
  if (thread.state == Thread::State::contacting) {
    while (!thread.awaited.empty()) {
      const Op& op = *thread.awaited.back();
      if (op.contact_time == 0 && !op.delivered) return false;
      thread.clock = std::max(thread.clock, op.contact_time);
      thread.awaited.pop_back();
    }
    wake(thread);
    return true;
  }
  if (thread.state != Thread::State::waiting) return false;
  for (const Thread::Choice& choice : thread.choices) {
    if (has_ended(thread, choice)) {
      if (thread.takes_any && chooser_ && thread.choices.size() > 1)
        chooser_->settle_for(thread, choice);
      deliver(thread, choice);
      wake(thread);
      return true;
    }
    if (!thread.takes_any) break;
  }
  return false;
}

// A wait also covers everything that the awaited operations were ordered after.
void Engine::deliver(Thread& thread, const Thread::Choice& choice) {
  const std::uint64_t visit = ++visits_;
  for (std::size_t i = choice.begin; i < choice.end; ++i) {
    Op& op = *thread.awaited[i];
    if (op.delivered) continue;
    op.visit = visit;
    if (!op.after.empty()) mark_ancestors(op, visit);
    thread.clock = std::max(thread.clock, op.time);
  }
  thread.process->pending.erase_if([&](const OpPtr& op) {
    if (op->visit != visit) return false;
    thread.reply.deliveries.emplace_back(op->ticket, op->output, op->failure);
    retire(*op);
    return true;
  });
}

void Engine::retire(Op& op) {
  op.delivered = true;
  op.after.clear();
  // So that its output is freed.
  op.membership->queue.erase_if([&](const OpPtr& queued) { return queued == &op; });
  if (is_transfer(op.call.kind)) leave_lane(op);
}

void Engine::wake(Thread& thread) {
  thread.state = Thread::State::running;
  thread.awaited.clear();
  thread.gives_up_at.reset();
  thread.process->clock = std::max(thread.process->clock, thread.clock);
  if (&thread != asking_) woken_.push_back(&thread);
}

bool Engine::holds_out(const Thread& thread) {
  return thread.state == Thread::State::waiting &&
         (thread.gives_up_at || (thread.choices.size() > 1 && !thread.takes_any));
}

void Engine::cut_short(Thread& thread) {
  report_.repeatable = false;
  thread.takes_any = true;
  if (!try_to_resume(thread) && thread.gives_up_at) wake(thread);
}

bool Engine::nudge() {
  if (chooser_ && choose_buffering()) return true;
  if (stopping() || report_.stopped_early) return false;
  SmallVector<Thread*, 8> patient;
  for (Process& process : processes_) {
    for (Thread& thread : process.threads) {
      if (holds_out(thread)) patient.push_back(&thread);
    }
  }
  bool any_resumed = false;
  std::optional<std::int64_t> earliest;
  for (Thread* thread : patient) {
    thread->takes_any = true;
    any_resumed = try_to_resume(*thread) || any_resumed;
    thread->takes_any = false;  // what ends later is chosen the next time that no rank can move
    if (thread->gives_up_at && (!earliest || thread->gives_up_at < earliest)) {
      earliest = thread->gives_up_at;
    }
  }
  if (any_resumed || (faults_ && faults_->advance(earliest))) return true;
  if (!earliest) return false;
  virtual_ns_ = *earliest;
  ++idle_nudges_;
  for (Thread* thread : patient) {
    if (thread->gives_up_at == earliest) wake(*thread);
  }
  return true;
}

}  // namespace rw::sim

#include "group.hpp"

#include <algorithm>

#include "library.hpp"

namespace rw::ucx_backend {
namespace {

using namespace std::chrono_literals;

// An armed worker costs its next sender a system call, and waking the thread costs the caller one.
// So while a group is in use, the thread arms nothing and looks in at this interval.
constexpr Clock::duration nap = 1ms;
constexpr int naps_before_sleep = 16;

// Nothing announces that a peer's full queue has room again.
constexpr Clock::duration shortest_retry = 20us;

constexpr int steps_per_turn = 16;

Clock::duration bounded(std::int64_t nanoseconds) {
  return std::min<Clock::duration>(std::chrono::nanoseconds(nanoseconds), 24h * 365);
}

}  // namespace

Group::Group(const rw_group_info& info)
    : Group(info, Clock::now() + bounded(info.connect_timeout_ns)) {}

Group::Group(const rw_group_info& info, Clock::time_point deadline)
    : owner_(info.owner),
      timeout_(bounded(info.timeout_ns)),
      mesh_(info, deadline),
      traffic_(mesh_) {
  caller_events_.add(caller_bell_.descriptor());
  caller_events_.add(mesh_.events());
  Lock lock(mutex_);
  try {
    // UCX connects on first use, and only then can it notice that a peer is lost.
    share(lock, "", deadline);
    const SignalsBlocked blocked;
    thread_ = std::thread([this] { serve(); });
  } catch (const std::exception& error) {
    traffic_.end({.how = Exit::aborted, .rank = mesh_.peer(mesh_.rank()).world_rank});
    traffic_.leave(timeout_);
    throw Error(RW_ERROR_SETUP, std::string("UCX could not connect the group: ") + error.what());
  }
}

Group::~Group() {
  {
    const Lock lock(mutex_);
    closing_ = true;
    traffic_.end({.how = Exit::closed, .rank = mesh_.peer(mesh_.rank()).world_rank});
  }
  thread_bell_.ring();
  thread_.join();
}

void Group::submit(const rw_op& op, rw_request* request) {
  const bool sends = op.kind == RW_OP_SEND;
  const rw_buffer& buffer = sends ? op.input : op.output;
  Lock lock(mutex_);
  try {
    traffic_.post({sends ? Direction::send : Direction::recv, op.peer, op.tag, buffer.data,
                   buffer.count * buffer.element_size},
                  request);
  } catch (...) {
    thread_bell_.ring();
    throw;
  }
  end_turn(lock);
}

void Group::progress() {
  if (!has_requests_.load(std::memory_order_relaxed)) return;
  caller_polled_.store(true, std::memory_order_relaxed);
  Lock lock(mutex_);
  caller_may_sleep_ = false;
  traffic_.advance();
  end_turn(lock);
}

int Group::wake_descriptor() {
  Lock lock(mutex_);
  if (std::exchange(caller_bell_rings_, false)) caller_bell_.silence();
  caller_may_sleep_ = true;
  if (traffic_.requests() == 0 || traffic_.ended()) return caller_bell_.descriptor();
  const bool armed = !traffic_.advance() && traffic_.arm();
  end_turn(lock);
  return armed ? caller_events_.descriptor() : -1;
}

void Group::abort() {
  const Lock lock(mutex_);
  // The core aborts when it finds that it waits in shared memory for a member that has left.
  for (const Exit how : {Exit::vanished, Exit::closed}) {
    for (int rank = 0; rank < mesh_.size(); ++rank) {
      const bool may_be_awaited = mesh_.peer(rank).shares_memory && !regions_.empty();
      if (may_be_awaited && traffic_.departure(rank).how == how) {
        traffic_.end(traffic_.departure(rank));
      }
    }
  }
  traffic_.end({.how = Exit::aborted, .rank = mesh_.peer(mesh_.rank()).world_rank});
  thread_bell_.ring();
}

bool Group::deliver(Lock& lock) {
  for (bool delivered = false;; delivered = true) {
    rw_request* request = traffic_.take_finished();
    has_requests_.store(traffic_.requests() > 0, std::memory_order_relaxed);
    if (request == nullptr) return delivered;
    lock.unlock();
    services->complete(request, nullptr);
    lock.lock();
  }
}

void Group::end_turn(Lock& lock) {
  caller_came_ = true;
  if (!std::exchange(thread_naps_, true)) thread_bell_.ring();
  deliver(lock);
}

void Group::wake_caller() {
  if (!std::exchange(caller_may_sleep_, false)) return;
  caller_bell_rings_ = true;
  caller_bell_.ring();
}

void Group::serve() {
  Lock lock(mutex_);
  if (rw_error* error = guarded([&] { take_turns(lock); })) {
    if (lock) lock.unlock();
    services->group_failed(owner_, error);
    lock.lock();
    traffic_.end({.how = Exit::aborted, .rank = mesh_.peer(mesh_.rank()).world_rank});
  }
  leave(lock);
}

void Group::take_turns(Lock& lock) {
  int idle_naps = 0;
  Clock::duration retry = shortest_retry;
  while (!traffic_.ended()) {
    const Complaints unheard;
    thread_naps_ = true;
    idle_naps = std::exchange(caller_came_, false) ? 0 : std::min(idle_naps + 1, naps_before_sleep);
    const bool caller_polls = caller_polled_.exchange(false, std::memory_order_relaxed);
    int steps = 0;
    while (!caller_polls && steps < steps_per_turn && traffic_.advance()) ++steps;
    const bool delivered = deliver(lock);
    if (delivered) wake_caller();
    report_departures(lock);
    if (traffic_.ended()) return;

    Clock::duration pause = nap;
    int events = -1;
    if (steps > 0 || delivered) {
      pause = {};
      retry = shortest_retry;
    } else if (!caller_polls && (traffic_.requests() > 0 || idle_naps == naps_before_sleep)) {
      thread_naps_ = !traffic_.arm();
      pause = thread_naps_ ? std::exchange(retry, std::min(2 * retry, nap)) : no_limit;
      if (!thread_naps_) events = mesh_.events();
    }
    lock.unlock();
    const unsigned readable =
        wait_readable({thread_bell_.descriptor(), mesh_.exits().descriptor(), events}, pause);
    if ((readable & 1U) != 0) thread_bell_.silence();
    lock.lock();
    if ((readable & 2U) != 0) traffic_.check_exits();
  }
}

void Group::report_departures(Lock& lock) {
  for (int rank = 0; !traffic_.ended() && (rank = traffic_.take_departed()) >= 0;) {
    if (regions_.empty() || !mesh_.peer(rank).shares_memory) continue;
    if (traffic_.departure(rank).how != Exit::vanished) continue;
    lock.unlock();
    services->peer_failed(
        owner_, rank,
        "its process crashed, was killed or exited early; its own output should say why");
    lock.lock();
    wake_caller();
  }
}

void Group::leave(Lock& lock) {
  deliver(lock);
  const Error error = traffic_.error();
  const std::vector<rw_request*> unfinished = traffic_.leave(timeout_);
  deliver(lock);
  const bool closing = closing_;
  lock.unlock();
  for (rw_request* request : unfinished) services->complete(request, error.for_core());
  if (!closing) services->group_failed(owner_, error.for_core());
  lock.lock();
  wake_caller();
}

}  // namespace rw::ucx_backend

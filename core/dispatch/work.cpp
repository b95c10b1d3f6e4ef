#include "dispatch/work.hpp"

#include <algorithm>

#include "dispatch/comm.hpp"
#include "dispatch/progress.hpp"
#include "dispatch/recording.hpp"
#include "helpers/helper.hpp"
#include "watchdog/hooks.hpp"

namespace rw {
namespace {

using std::chrono::nanoseconds;

std::uint64_t number_batch(std::span<const Operation> operations) {
  if (operations.size() == 1) return operations[0].comm->batch_numbers().next();
  for (const Operation& operation : operations) operation.comm->batch_numbers().skip_ahead();
  return BatchNumbers::shared();
}

std::optional<std::size_t> first_ended(std::span<Work* const> works) {
  for (std::size_t i = 0; i < works.size(); ++i) {
    if (works[i] != nullptr && works[i]->ended()) return i;
  }
  return std::nullopt;
}

void wait_in_plugin(const Backend& backend, std::span<Work* const> works,
                    std::optional<nanoseconds> timeout, rw_site site) {
  const std::int64_t timeout_ns = timeout ? timeout->count() : -1;
  if (works.size() == 1) {
    const std::uint64_t batch = works[0]->batch();
    return check(backend.table.wait(&batch, 1, timeout_ns, site));
  }
  SmallVector<std::uint64_t, 8> batches;
  for (const Work* work : works) {
    if (work != nullptr) batches.push_back(work->batch());
  }
  check(backend.table.wait(batches.data(), batches.size(), timeout_ns, site));
}

// A work before `ended` may have ended too, unseen. Only a simulator, which joins the job itself,
// hides that until it is asked.
[[gnu::noinline]] std::size_t ask_about_earlier(std::span<Work* const> works, std::size_t ended,
                                                rw_site site) {
  const Backend* backend = works[ended]->backend();
  if (backend == nullptr || backend->table.join == nullptr || backend->table.wait == nullptr)
    return ended;
  const auto is_pending_there = [&](const Work* work) {
    return work != nullptr && work->backend()->table.wait == backend->table.wait;
  };
  std::vector<Work*> asked;
  std::ranges::copy_if(works.first(ended), std::back_inserter(asked), is_pending_there);
  if (asked.empty()) return ended;
  asked.push_back(works[ended]);
  wait_in_plugin(*backend, asked, std::nullopt, site);
  return first_ended(works).value_or(ended);
}

// Flattened, which folds away what only several works or a timeout need.
[[gnu::flatten, gnu::noinline]] void await_one(Work* work, rw_site site) {
  Work::await_any({&work, 1}, std::nullopt, site);
}

}  // namespace

Work::Work(std::vector<Operation> operations, Helpers helpers) : helpers_(std::move(helpers)) {
  operations_.reserve(operations.size());
  for (Operation& operation : operations) operations_.push_back(std::move(operation));
}

Work::Work(Comm& comm, const rw_op& call) { operations_.emplace_back(comm, call); }

Work::~Work() {
  if (concluded_) return;
  for (const Operation& operation : operations_) {
    if (operation.error) operation.comm->keep_unseen(*operation.error);
  }
}

Work::Handle Work::start(std::vector<Operation> operations) {
  return start(std::move(operations), {});
}

Work::Handle Work::start(std::vector<Operation> operations, Helpers helpers) {
  Handle work(new Work(std::move(operations), std::move(helpers)));
  work->start_operations();
  return work;
}

// Flattened, which folds away what only a batch needs.
[[gnu::flatten]] Work::Handle Work::start(Comm& comm, const rw_op& call) {
  Handle work(new Work(comm, call));
  work->start_operations();
  return work;
}

void Work::start_operations() {
  holds_.store(handle_hold + operations_.size() * operation_hold, std::memory_order_relaxed);
  starting_thread_.store(__builtin_thread_pointer(), std::memory_order_relaxed);
  batch_ = number_batch(operations_);
  const bool bracketed =
      operations_.size() > 1 && backend()->direct() && backend()->table.begin_batch != nullptr;
  if (bracketed) {
    watchdog::begin_batch();
    backend()->table.begin_batch();
  }
  for (Operation& operation : operations_) {
    operation.work = this;
    operation.op.batch = batch_;
    if (ErrorPtr error{guarded([&] { operation.comm->start(operation); })}) {
      operation.complete(std::move(error));
    }
  }
  if (bracketed) {
    watchdog::end_batch();
    if (const ErrorPtr error{backend()->table.end_batch()}) fail_communicators(*error);
  }
  for (const Operation& operation : operations_) {
    if (operation.ticket) operation.comm->log().started();
  }
  starting_thread_.store(nullptr, std::memory_order_relaxed);
  if (ended_at_start_ == operations_.size()) {
    holds_.store(handle_hold, std::memory_order_release);
  } else if (ended_at_start_ > 0) {
    holds_ -= ended_at_start_ * operation_hold;
  }
}

void Work::operation_ended() {
  if (starting_thread_.load(std::memory_order_relaxed) == __builtin_thread_pointer()) {
    ++ended_at_start_;
    return;
  }
  const std::size_t left = holds_ -= operation_hold;
  if (left >= operation_hold) return;
  if (left == 0) delete this;
  wake_waiters();
}

[[gnu::flatten]] void Work::release() {
  // The last owner needs no atomic update.
  if (holds_.load(std::memory_order_acquire) == handle_hold ||
      holds_.fetch_sub(handle_hold, std::memory_order_acq_rel) == handle_hold) {
    delete this;
  }
}

const Backend* Work::backend() const {
  return operations_.empty() ? nullptr : &operations_.front().comm->backend();
}

bool Work::inherited() const {
  return !operations_.empty() && operations_.front().comm->inherited();
}

Helper* Work::helper(std::size_t index) const {
  return index < helpers_.size() ? helpers_[index].get() : nullptr;
}

void Work::fail_communicators(const Failure& cause) {
  for (const Operation& operation : operations_) operation.comm->transport().fail(cause);
}

std::optional<std::size_t> Work::await_any(std::span<Work* const> works,
                                           std::optional<nanoseconds> timeout, rw_site site,
                                           bool is_step) {
  for (const Work* work : works) {
    if (work != nullptr && work->inherited()) work->operations_.front().comm->require_own_process();
  }
  if (const auto index = first_ended(works))
    return *index == 0 ? *index : ask_about_earlier(works, *index, site);

  Work* most_urgent = nullptr;
  const auto timeout_of = [](const Work* work) { return work->operations_[0].comm->job().timeout; };
  for (Work* work : works) {
    if (work == nullptr) continue;
    if (most_urgent != nullptr &&
        work->backend()->table.wait != most_urgent->backend()->table.wait) {
      fail(RW_ERROR_UNSUPPORTED, "wait_any cannot mix work of {} and {}; wait for each in turn",
           work->backend()->name, most_urgent->backend()->name);
    }
    if (most_urgent == nullptr || timeout_of(work) < timeout_of(most_urgent)) most_urgent = work;
  }
  if (most_urgent == nullptr) {
    fail(RW_ERROR_INVALID_ARGUMENT, "wait_any got no work to wait for; pass at least one");
  }

  // Shown only once a first look has failed, which in shared memory comes after a short spin.
  WaitNote note(works, timeout && !is_step ? timeout->count() : -1, site);
  const auto any_ended = [&] {
    if (first_ended(works)) return true;
    note.show();
    return false;
  };
  const Backend& backend = *most_urgent->backend();
  if (backend.table.wait != nullptr) {
    if (most_urgent->operations_[0].ticket) note.show();
    wait_in_plugin(backend, works, timeout, site);
    if (const auto index = first_ended(works); index || timeout) return index;
    // The wait of another thread may have covered this work, and be completing it just now.
  }
  const nanoseconds limit = timeout.value_or(timeout_of(most_urgent));
  block_until(any_ended, limit, most_urgent->operations_.front().comm.get());
  if (!timeout && !any_ended()) {
    most_urgent->fail_communicators(timed_out(limit));
    block_until(any_ended, nanoseconds::max());
  }
  return first_ended(works);
}

bool Work::await_step(std::optional<nanoseconds> timeout, rw_site site) {
  using Clock = std::chrono::steady_clock;
  constexpr nanoseconds step = std::chrono::milliseconds(100);
  Work* const self = this;
  // A plugin that sees waits must see this one whole.
  if (!ended() && backend()->table.wait == nullptr) {
    const nanoseconds limit = timeout.value_or(operations_[0].comm->job().timeout);
    const Clock::time_point now = Clock::now();
    if (first_step_ == Clock::time_point{}) first_step_ = now;
    const nanoseconds left = std::max(limit - (now - first_step_), nanoseconds{1});
    if (await_any({&self, 1}, std::min(left, step), site, true)) return true;
    if (timeout) watchdog::expect_timeout(operations_[0].comm->group().id, limit);
    if (left > step) return false;
    fail_communicators(timed_out(limit));
  }
  return await_any({&self, 1}, std::nullopt, site).has_value();
}

void Work::conclude() {
  concluded_ = true;
  for (const Operation& operation : operations_) {
    if (operation.error) watchdog::throw_explained(operation.comm->group().id, *operation.error);
  }
  for (const Operation& operation : operations_) operation.comm->throw_unseen();
  for (const auto& helper : helpers_) {
    if (helper) helper->finish();
  }
}

[[gnu::flatten]] void Work::wait(rw_site site) {
  if (!ended() || inherited()) await_one(this, site);
  conclude();
}

void Work::cancel() {
  Work* const self = this;
  concluded_ = true;
  const ErrorPtr ignored(guarded([&] { await_any({&self, 1}, std::chrono::seconds(1), {}); }));
  if (ended()) return;
  fail_communicators({RW_ERROR_ABORTED,
                      "the communicator was aborted because work on it was cancelled, as it is "
                      "when an exception destroys it; open a new one to go on"});
  block_until([&] { return ended(); }, nanoseconds::max());
}

}  // namespace rw

#include "shared/neighbourhood.hpp"

#include "compose/share.hpp"

namespace rw {
namespace {

using namespace std::chrono_literals;

// How many times each looks for a neighbour that is late, some 30 ns apart.
constexpr int starters_patience = 24;
constexpr int deputys_patience = 512;

// After lingering in vain, as a thread that drives several ranks always does.
constexpr int steps_without_lingering = 32;

}  // namespace

void Neighbourhood::map() {
  std::vector<void*> regions(static_cast<std::size_t>(group_.size));
  check(transport_.plugin().map_peers(transport_.group(), Board::region_bytes(group_.size),
                                      regions.data()));
  std::vector<int> mapped;
  for (int rank = 0; void* region : regions) {
    if (region != nullptr) mapped.push_back(rank);
    ++rank;
  }
  const auto own = std::find(mapped.begin(), mapped.end(), rank_);
  std::erase(regions, nullptr);
  const Transport::Section section(transport_);
  transport_.throw_if_failed();
  if (own == mapped.end() || mapped.size() == 1) {
    mapped_ = {rank_};
    return;
  }
  board_.emplace(regions, static_cast<int>(own - mapped.begin()), group_.size);
  deputy_ = std::make_unique<Deputy>([this] { return take_turn_as_deputy(); });
  mapped_ = std::move(mapped);
}

// Hearing from every rank also shows that each has made its board.
Task Neighbourhood::survey(Round& round) {
  std::vector<Hosts::Claim> claims(static_cast<std::size_t>(group_.size),
                                   Hosts::Claim::of(mapped_));
  co_await share(round, rank_, claims);
  transport_.throw_if_failed();
  hosts_.emplace(claims, rank_);
  if (hosts_->neighbours.size() == 1) co_return;
  is_crowded_ = board_->is_crowded();
  pipeline_.emplace(*board_, is_crowded());
  is_whole_group_ = hosts_->count() == 1;
}

void Neighbourhood::start(const Collective& call, const Digest* digest, int divisor) {
  transport_.throw_if_failed();
  if (!pipeline_) return place(call.output, call.input, call.output_bytes);
  pipeline_->start(call, digest, divisor);
  // A short call whose ranks come together ends here, for less than leaving it to a wait costs.
  if (pipeline_->is_single_step()) {
    const bool lingers = !is_crowded() && pipeline_->awaited_step() >= next_step_to_linger_;
    outcome_ = pipeline_->advance(lingers ? starters_patience : 0);
    if (outcome_ == State::done || outcome_ == State::disagreed) return;
    if (lingers) next_step_to_linger_ = pipeline_->awaited_step() + steps_without_lingering;
  }
  is_running_.store(true);
  deputy_->note_call();
}

bool Neighbourhood::attend(int patience) {
  if (!is_running() || !transport_.try_enter()) return false;
  const Transport::Section section(transport_, std::adopt_lock);
  if (!is_running()) return false;
  if (deputy_) deputy_->note_caller();
  return advance(patience);
}

bool Neighbourhood::advance(int patience) {
  const State state = pipeline_->advance(is_crowded() ? 0 : patience);
  if (state == State::done || state == State::disagreed) end_call(state);
  if (state == State::waiting) fail_if_deserted();
  return state != State::waiting;
}

void Neighbourhood::fail_if_deserted() {
  if (const auto cause = board_->find_deserter(pipeline_->awaited_step())) transport_.fail(*cause);
}

void Neighbourhood::end_call(State outcome) {
  outcome_ = outcome;
  is_running_.store(false, std::memory_order_release);
  transport_.resume_later(waiter_);
}

bool Neighbourhood::take_turn_as_deputy() {
  if (!is_running_.load()) return false;
  if (const bool is_attended = vigils_ > 0; is_attended || !transport_.try_enter()) {
    std::this_thread::sleep_for(is_attended ? 1000us : 50us);
    return true;
  }
  std::optional<FutexWatch> watch;
  {
    const Transport::Section section(transport_, std::adopt_lock);
    if (is_running() && !advance(deputys_patience)) watch = prepare_to_sleep();
  }
  if (watch) futex_wait(*watch, 1s);
  return true;
}

std::optional<FutexWatch> Neighbourhood::prepare_to_sleep() {
  const FutexWatch watch = board_->prepare_to_sleep();
  fail_if_deserted();
  if (transport_.failed() || board_->others_published(pipeline_->awaited_step())) return {};
  return watch;
}

Failure Neighbourhood::own_loss(const char* deed) const {
  return {RW_ERROR_PEER_LOST, fmt::format("rank {} {}", group_.world_rank(rank_), deed)};
}

Failure Neighbourhood::root_cause(const Failure& seen) const {
  if (!board_ || seen.status != RW_ERROR_PEER_LOST) return seen;
  return board_->find_deserter(0).value_or(seen);
}

// A cause that is not this rank's own is passed on, so that all name the first.
void Neighbourhood::abandon() {
  if (!board_) return;
  const Failure& cause = transport_.failure();
  leave(Board::Exit::failed,
        cause.status == RW_ERROR_PEER_LOST || cause.status == RW_ERROR_BACKEND
            ? cause
            : own_loss("aborted the communicator, after an error or a timeout there; see that "
                       "rank's output for the cause, then open a new communicator"));
}

void Neighbourhood::close() {
  if (board_) {
    leave(Board::Exit::closed,
          own_loss("closed its communicator while others still had calls with it; see why it left "
                   "early, and make the same calls on every rank"));
  }
  deputy_.reset();  // it never blocks on the lock, so it can be joined under it
}

// A rank that has ended a call has seen all publish its last step. So whatever it did next, even
// exit without closing, its neighbours can end that call too.
void Neighbourhood::leave(Board::Exit how, const Failure& explanation) {
  if (is_running()) end_call(pipeline_->advance(0) == State::done ? State::done : State::waiting);
  board_->leave(how, explanation);
  is_whole_group_ = false;
  pipeline_.reset();
  board_.reset();
}

}  // namespace rw

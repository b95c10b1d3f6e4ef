// Processes come to a job, make requests and end.
#include "process/job.hpp"

#include <csignal>

namespace rw::sim {

Job::Job(const Options& options, const Trial& trial, const std::vector<ProcessSlot>& launched,
         int size, std::uint32_t number)
    : options_(options), trial_(trial), number_(number), places_(static_cast<std::size_t>(size)) {
  if (options.ranks > 0) {
    for (int rank = 0; rank < size; ++rank) place(rank).slot = launched[std::size_t(rank)];
  } else {
    nodes_ = launched;
  }
  if (nodes_.size() <= 1) start_engine();
}

Job::~Job() {
  for (const Place& one : places_) {
    if (one.peer && one.peer->job == this) one.peer->job = nullptr;
  }
}

void Job::start_engine() {
  if (engine_) return;
  if (!nodes_.empty()) {
    std::vector<int> counts(nodes_.size());
    for (Place& one : places_) {
      const std::size_t node = one.peer ? static_cast<std::size_t>(one.peer->origin) : 0;
      one.slot = nodes_[node];
      one.slot.local_index = counts[node]++;
    }
    for (Place& one : places_) one.slot.local_count = counts[std::size_t(one.slot.node)];
  }
  std::vector<int> nodes;
  for (const Place& one : places_) nodes.push_back(one.slot.node);
  Options options = options_;
  if (number_ > 0) options.faults.clear();  // so that a launcher's restart can succeed
  engine_.emplace(options, nodes);
  trial_.prepare(*engine_, number_);
  for (auto& [key, connection] : connections_) greet(key, connection);
}

bool Job::is_vacant(int rank) const { return !place(rank).peer && !has_ended(rank); }

bool Job::is_in_use(int rank) const {
  return std::any_of(connections_.begin(), connections_.end(),
                     [&](const auto& entry) { return entry.second.rank == rank; });
}

void Job::seat(const PeerPtr& peer) {
  const int rank = peer->claim.rank;
  if (const PeerPtr earlier = std::exchange(place(rank).peer, peer)) {
    earlier->job = nullptr;
    engine_->reset_process(rank);
  }
  peer->job = this;
  peer->was_rank = true;
  is_python_ = is_python_ || peer->is_python;
  if (std::all_of(places_.begin(), places_.end(), [](const Place& one) { return one.peer; })) {
    start_engine();
  }
}

void Job::admit(Channel channel, const Peer& peer, const Hello& hello) {
  if (has_ended(peer.claim.rank)) return;
  const std::size_t key = admitted_++;
  Window window(Window::borrow(peer.pid, hello.window));
  Connection& connection = connections_
                               .emplace(key, Connection{std::move(channel), std::move(window),
                                                        peer.claim.rank, hello.thread_id})
                               .first->second;
  last_request_ = Clock::now();
  if (engine_) greet(key, connection);
}

void Job::greet(std::size_t key, Connection& connection) {
  connection.thread = &engine_->add_thread(connection.rank, key);
  const Place& one = place(connection.rank);
  const Placement placement{options_.model, connection.rank, one.slot.node_devices,
                            one.slot.local_count, one.slot.local_index};
  const bool reports_signals = options_.ranks == 0 && !one.peer->is_launched;
  connection.channel.send(
      encode(Seat{placement, number_, reports_signals, bool(connection.window)}));
}

void Job::end(int rank, const Ending& ending) {
  if (has_ended(rank)) return;
  start_engine();
  Place& one = place(rank);
  one.ending = ending;
  if (ending.by_launcher) return dismiss(rank);
  for (auto next = connections_.begin(); next != connections_.end();) {
    next = next->second.rank == rank ? drop(next) : std::next(next);
  }
  const bool failed = ending.exit.failed();
  // To the engine it is still running, so that those who wait for it are not found to hang.
  if (failed && ending.mishap && ending.mishap->is_obstacle) {
    one.state = Place::State::obstructed;
    return;
  }
  one.state = Place::State::ended;
  has_failed_rank_ = has_failed_rank_ || failed;
  if (failed && ending.mishap) {
    Thread& speaker = engine_->add_thread(rank, admitted_++);
    engine_->handle(speaker, LastWords(ending.mishap->words));
    engine_->remove_thread(speaker);
  }
  engine_->end_process(rank, failed ? "the process " + ending.exit.describe() : "");
}

// A launcher also kills ranks that have finished, as a pool does its idle workers.
void Job::dismiss(int rank) {
  const bool was_idle =
      !has_failed_rank_ && !is_stopping() &&
      std::none_of(connections_.begin(), connections_.end(), [](const auto& entry) {
        return entry.second.thread->state != Thread::State::running;
      });
  if (was_idle) return end(rank, {});
  was_cut_short_ = was_cut_short_ || !none_can_move(Threads::foreground);
  place(rank).state = Place::State::dismissed;
  limit_ = "the program killed its ranks before they had finished";
}

// A launcher of the program's own would answer a death by killing the other ranks at some moment,
// so there the process is only left blocked until its job is over.
void Job::strike_down(int rank) {
  if (has_ended(rank)) return;
  Place& one = place(rank);
  one.state = Place::State::ended;
  const bool has_crashed =
      engine_->processes()[std::size_t(rank)].health == Process::Health::crashed;
  if (has_crashed && options_.ranks > 0 && one.peer->lifeline) kill(one.peer->pid, SIGKILL);
  for (auto next = connections_.begin(); next != connections_.end();) {
    if (next->second.rank == rank) {
      unanswered_.push_back(std::move(next->second.channel));
      next = drop(next);
    } else {
      ++next;
    }
  }
}

bool Job::awaits_newcomers() const {
  bool any_vacant = false;
  for (int rank = 0; rank < size(); ++rank) {
    any_vacant = any_vacant || is_vacant(rank);
    if (engine_ && !is_vacant(rank) && !has_ended(rank) &&
        may_run(engine_->processes()[std::size_t(rank)], Threads::foreground)) {
      return false;
    }
  }
  return any_vacant;
}

void Job::give_up_on_newcomers(std::span<const Ending> failures) {
  std::vector<Ending> unnumbered;
  for (const Ending& failure : failures) {
    const int rank = failure.mishap ? failure.mishap->intended_rank : -1;
    if (rank >= 0 && rank < size() && is_vacant(rank)) {
      end(rank, failure);
    } else if (rank < 0) {
      unnumbered.insert(unnumbered.begin(), failure);
    }
  }
  for (int rank = 0; rank < size(); ++rank) {
    if (!is_vacant(rank)) continue;
    place(rank).never_came = unnumbered.empty();
    end(rank, unnumbered.empty() ? Ending() : unnumbered.back());
    if (!unnumbered.empty()) unnumbered.pop_back();
  }
}

void Job::list_descriptors(std::vector<pollfd>& list) const {
  for (const auto& [key, connection] : connections_)
    list.push_back({connection.channel.descriptor(), POLLIN, 0});
}

void Job::serve(std::span<const pollfd>& polled) {
  for (auto next = connections_.begin(); next != connections_.end(); polled = polled.subspan(1)) {
    Connection& connection = next->second;
    if (polled.front().revents != 0) {
      if (const auto message = connection.channel.receive(false)) answer(connection, *message);
    }
    next = connection.channel.ended() ? drop(next) : std::next(next);
  }
}

void Job::answer(Connection& connection, const std::string& message) {
  auto request = connection.window.unpack<Request>(message);
  const auto* wait = std::get_if<Wait>(&request);
  connection.timeout = std::chrono::nanoseconds(wait != nullptr ? wait->timeout_ns : 0);
  connection.asked_at = last_request_ = Clock::now();
  quiet_since_.reset();
  Thread& thread = *connection.thread;
  try {
    engine_->handle(thread, std::move(request));
  } catch (const Failure& failure) {
    connection.channel.send(connection.window.pack(Answer{failure.what(), {}}));
    return;
  }
  if (thread.state == Thread::State::running) connection.reply();
}

// If the rank has died, its exit says so.
void Job::Connection::reply() {
  channel.send(window.pack(Answer{{}, std::exchange(thread->reply, {})}));
}

void Job::send_replies() {
  if (!engine_) return;
  for (const int rank : engine_->take_struck()) strike_down(rank);
  while (Thread* thread = engine_->next_woken()) connections_.at(thread->tag).reply();
}

Job::Connections::iterator Job::drop(Connections::iterator connection) {
  if (connection->second.thread != nullptr) engine_->remove_thread(*connection->second.thread);
  return connections_.erase(connection);
}

}  // namespace rw::sim

#include "process/server.hpp"

#include "platform/threads.hpp"
#include "process/protocol.hpp"

namespace rw::sim {
namespace {

void send_reply(Channel& channel, Thread& thread) {
  // If the rank has died, its exit says so.
  channel.send(encode(Answer<Reply>{{}, std::exchange(thread.reply, {})}));
}

}  // namespace

std::span<pollfd> Server::descriptors() {
  polled_.clear();
  for (const auto& [key, connection] : connections_)
    polled_.push_back({connection.channel.descriptor(), POLLIN, 0});
  polled_.push_back({listener_.descriptor(), POLLIN, 0});
  return polled_;
}

bool Server::serve() {
  bool any_request = false;
  const pollfd* polled = polled_.data();
  for (auto next = connections_.begin(); next != connections_.end(); ++polled) {
    Connection& connection = next->second;
    const auto message = polled->revents != 0 ? connection.channel.receive(false) : std::nullopt;
    any_request = any_request || message;
    if (message && connection.thread == nullptr) {
      greet(next->first, connection, *message);
    } else if (message) {
      answer(connection, *message);
    }
    next = connection.channel.ended() ? drop(next) : std::next(next);
  }
  while (polled_.back().revents != 0) {
    auto channel = listener_.accept();
    if (!channel) break;
    connections_.emplace(accepted_++, Connection{std::move(*channel)});
  }
  return any_request;
}

void Server::greet(std::size_t key, Connection& connection, const std::string& message) {
  const auto refuse = [&](const std::string& reason) {
    refusal_ = reason;
    connection.channel.send(encode(Answer<Placement>{reason, {}}));
  };
  if (WireReader(message).read<std::uint32_t>() != protocol_version) {
    return refuse(
        "the program loads another version of Rankwise than this command; use the command "
        "that was installed with its library");
  }
  const auto hello = WireReader(message).read<Hello>();
  const std::int64_t count = std::ssize(layout_);
  const std::int64_t rank = parse_integer(hello.rank).value_or(-1);
  const auto index = static_cast<std::size_t>(rank);
  const bool is_ours = parse_integer(hello.world_size) == count && rank >= 0 && rank < count;
  if (!is_ours || (occupants_[index] != hello.pid && !engine_.processes()[index].threads.empty())) {
    return refuse(
        "the program starts ranks of its own, or changes RANK or WORLD_SIZE; let "
        "`rankwise sim -n N` start each rank");
  }
  const int process = static_cast<int>(rank);
  if (std::exchange(occupants_[index], hello.pid) != hello.pid) engine_.reset_process(process);
  was_reached_ = true;
  misses_heap_ = misses_heap_ || !hello.tracks_heap;
  connection.thread = &engine_.add_thread(process, key);
  connection.thread_id = hello.thread_id;
  const ProcessSlot& slot = layout_[index];
  connection.channel.send(encode(Answer<Placement>{
      {}, {model_, process, slot.node_devices, slot.local_count, slot.local_index}}));
}

void Server::answer(Connection& connection, const std::string& message) {
  auto request = WireReader(message).read<Request>();
  const auto* wait = std::get_if<Wait>(&request);
  connection.timeout = std::chrono::nanoseconds(wait != nullptr ? wait->timeout_ns : 0);
  connection.asked_at = Clock::now();
  Thread& thread = *connection.thread;
  try {
    engine_.handle(thread, std::move(request));
  } catch (const Failure& failure) {
    connection.channel.send(encode(Answer<Reply>{failure.what(), {}}));
    return;
  }
  if (thread.state == Thread::State::running) send_reply(connection.channel, thread);
}

void Server::send_replies() {
  while (Thread* thread = engine_.next_woken())
    send_reply(connections_.at(thread->tag).channel, *thread);
}

Server::Connections::iterator Server::drop(Connections::iterator connection) {
  if (connection->second.thread != nullptr) engine_.remove_thread(*connection->second.thread);
  return connections_.erase(connection);
}

void Server::disconnect(int process) {
  const std::list<Thread>& threads = engine_.processes()[static_cast<std::size_t>(process)].threads;
  while (!threads.empty()) drop(connections_.find(threads.front().tag));
}

void Server::hang_up() { connections_.clear(); }

bool Server::may_run(const Process& process) const {
  std::vector<int> blocked;
  for (const Thread& thread : process.threads) {
    if (thread.state != Thread::State::running)
      blocked.push_back(connections_.at(thread.tag).thread_id);
  }
  return blocked.empty() ||
         !other_threads_are_parked(occupants_[static_cast<std::size_t>(process.index)], blocked);
}

void Server::cut_long_waits(Clock::duration grace) {
  const Clock::time_point now = Clock::now();
  for (auto& [key, connection] : connections_) {
    if (connection.thread != nullptr && Engine::holds_out(*connection.thread) &&
        now - connection.asked_at > std::max<Clock::duration>(grace, connection.timeout)) {
      engine_.cut_short(*connection.thread);
    }
  }
}

}  // namespace rw::sim

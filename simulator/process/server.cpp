#include "process/server.hpp"

#include <sys/epoll.h>

#include <csignal>

#include "repeat/transcript.hpp"

namespace rw::sim {
namespace {

using namespace std::chrono_literals;

// For the other ranks to come to their job, before a launcher that sees this failure kills them.
constexpr auto hold_of_stray = 2s;

// For a process whose lifeline has closed with no word of a failure.
Ending ending_of(const Peer& peer) {
  const std::optional<int> status = peer.watch ? peer.watch->wait_status() : std::nullopt;
  // Python says farewell in every way out that it has, while C's `_exit` is silent too.
  const ChildExit guess{0, 0, peer.is_python && !peer.farewell ? SIGKILL : 0};
  const ChildExit exit = status ? ChildExit::from_wait_status(0, *status) : guess;
  const bool follows_failure = peer.job != nullptr && peer.job->has_failed_rank();
  return {exit, peer.mishap, follows_failure && (exit.signal == SIGTERM || exit.signal == SIGKILL)};
}

std::string describe_conflict(const Claim& claim, int origin, int size, bool is_taken) {
  const std::string given = fmt::format("-n {} started", size);
  if (claim.world_size != size) {
    return fmt::format(
        "the program asks for a world size of {}, but {} {}; take rank and size from RANK and "
        "WORLD_SIZE, or leave out -n if the program starts its own ranks",
        claim.world_size, given, size == 1 ? "1 process" : fmt::format("{} processes", size));
  }
  if (!is_taken && claim.rank == origin) return {};
  return fmt::format(
      "the program asks for other ranks than those that {}; take the rank from RANK, or leave out "
      "-n if the program starts its own ranks",
      given);
}

}  // namespace

Server::Server(const Options& options, const Trial& trial, const std::vector<ProcessSlot>& launched)
    : options_(options),
      trial_(trial),
      launched_(launched),
      epoll_(epoll_create1(EPOLL_CLOEXEC)),
      origins_(launched.size()) {
  if (std::ssize(launched) > most_processes) {
    fail(RW_ERROR_INVALID_ARGUMENT,
         "{} processes were asked for, and `rankwise sim` starts at most {}; use fewer, or "
         "rankwise::sim::run in a C++ test, whose ranks are fibers",
         launched.size(), most_processes);
  }
  listen_to(listener_.descriptor());
  if (options.ranks > 0) {
    jobs_.emplace_back(options, trial, launched, options.ranks, jobs_begun_++);
  } else {
    const Ledger checks_waivers(options);
  }
}

void Server::listen_to(int descriptor) {
  epoll_event event{EPOLLIN, {.fd = descriptor}};
  if (epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, descriptor, &event) != 0) {
    fail(RW_ERROR_SETUP, "cannot watch every process: {}; start fewer", error_text());
  }
}

std::span<pollfd> Server::descriptors() {
  polled_.clear();
  for (const Job& job : jobs_) job.list_descriptors(polled_);
  polled_.push_back({epoll_.get(), POLLIN, 0});
  return polled_;
}

void Server::serve(const Supervisor& supervisor) {
  std::span<const pollfd> polled = polled_;
  for (Job& job : jobs_) job.serve(polled);
  if (polled_.back().revents != 0) take_events(supervisor);
  for (Stray& stray : strays_) {
    if (stray.held && Clock::now() > stray.release_at) release(*std::exchange(stray.held, nullptr));
  }
}

// In the order in which they came, so a failure precedes the kills that it causes.
void Server::take_events(const Supervisor& supervisor) {
  std::array<epoll_event, 64> ready{};
  const int count = epoll_wait(epoll_.get(), ready.data(), ready.size(), 0);
  for (const epoll_event& event : std::span(ready.data(), std::max(count, 0))) {
    const int descriptor = event.data.fd;
    if (const auto peer = peers_.find(descriptor); peer != peers_.end()) {
      read_news(PeerPtr(peer->second));
    } else if (auto newcomer = newcomers_.extract(descriptor)) {
      const auto message = newcomer.mapped().receive(false);
      if (!message && !newcomer.mapped().ended()) {
        newcomers_.insert(std::move(newcomer));
        continue;
      }
      epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, descriptor, nullptr);
      if (message) greet(std::move(newcomer.mapped()), *message, supervisor);
    }
  }
  while (auto channel = listener_.accept()) {
    const int descriptor = channel->descriptor();
    listen_to(descriptor);
    newcomers_.emplace(descriptor, std::move(*channel));
  }
}

void Server::greet(Channel channel, const std::string& message, const Supervisor& supervisor) {
  try {
    if (WireReader(message).read<std::uint32_t>() != protocol_version) {
      fail(RW_ERROR_SETUP,
           "the program loads another version of Rankwise than this command; use the command "
           "that was installed with its library");
    }
    const auto hello = WireReader(message).read<Hello>();
    if (hello.origin < 0 || hello.origin >= std::ssize(launched_)) {
      fail(RW_ERROR_SETUP, "the program changes RANKWISE_SIM_ORIGIN; leave it as it is");
    }
    if (!hello.claim) {
      const auto peer = std::make_shared<Peer>();
      peer->pid = hello.pid;
      peer->origin = hello.origin;
      peer->is_python = hello.is_python;
      peer->is_launched = hello.pid == supervisor.pid(hello.origin);
      if (peer->is_launched) {
        origins_[std::size_t(hello.origin)].peer = peer;
      } else {
        peer->watch.emplace(hello.pid);
      }
      has_python_ = has_python_ || hello.is_python;
      channel.send({});
      listen_to(channel.descriptor());
      peers_.emplace(channel.descriptor(), peer);
      peer->lifeline = std::move(channel);
      return;
    }
    const auto found = std::find_if(peers_.begin(), peers_.end(), [&](const auto& entry) {
      return entry.second->pid == hello.pid && entry.second->is_python == hello.is_python;
    });
    if (found == peers_.end()) return;  // it has been let go
    const PeerPtr peer = found->second;
    seat(peer, *hello.claim);
    if (!hello.tracks_heap && !hello.is_python) {
      notes_.emplace(
          "never-written memory from malloc and new was not tracked, as the program's allocator "
          "could not be wrapped");
    }
    if (peer->job != nullptr) peer->job->admit(std::move(channel), *peer, hello);
  } catch (const Failure& refused) {
    refusal_ = refused.what();
  }
}

void Server::seat(const PeerPtr& peer, const Claim& claim) {
  if (peer->was_rank && claim.serial == peer->claim.serial) return;
  if (claim.world_size < 1 || claim.world_size > most_processes || claim.rank < 0 ||
      claim.rank >= claim.world_size) {
    fail(RW_ERROR_SETUP,
         "a process asks to be rank {} of {}; number ranks from 0, in a world of 1 to {}",
         claim.rank, claim.world_size, most_processes);
  }
  auto job = jobs_.begin();
  if (options_.ranks > 0) {
    const bool is_taken = peer->job == nullptr && job->is_in_use(peer->origin);
    const std::string conflict = describe_conflict(claim, peer->origin, job->size(), is_taken);
    if (!conflict.empty()) throw Failure(RW_ERROR_SETUP, conflict);
    peer->claim = claim;
    if (peer->job != nullptr) return;
  } else {
    if (peer->job != nullptr) peer->job->end(peer->claim.rank, {});
    peer->claim = claim;
    job = std::find_if(jobs_.begin(), jobs_.end(), [&](const Job& one) {
      return one.size() == claim.world_size && one.is_vacant(claim.rank);
    });
    if (job == jobs_.end()) {
      job =
          jobs_.emplace(jobs_.end(), options_, trial_, launched_, claim.world_size, jobs_begun_++);
    }
  }
  was_reached_ = origins_[std::size_t(peer->origin)].has_ranks = true;
  job->seat(peer);
  end_absent_origins(*job);
}

// With -n, the launched process may be a shell around the rank.
bool Server::speaks_for_origin(const Peer& peer) const {
  return peer.is_launched ||
         (options_.ranks > 0 && (peer.job != nullptr || !origins_[std::size_t(peer.origin)].peer));
}

void Server::read_news(const PeerPtr& peer) {
  while (peer->lifeline) {
    const auto message = peer->lifeline->receive(false);
    if (!message && !peer->lifeline->ended()) return;
    if (!message) {
      const bool has_parted = peer->farewell && peer->farewell->failed();
      if (!peer->is_launched && !has_parted) part_with(peer, ending_of(*peer));
      return release(*peer);
    }
    auto news = WireReader(*message).read<News>();
    if (auto* note = std::get_if<Note>(&news)) {
      notes_.insert(std::move(note->text));
    } else if (const auto* role = std::get_if<ThreadRole>(&news)) {
      if (role->kind == ThreadRole::Kind::foreground) {
        peer->foreground_threads.insert(role->thread_id);
        continue;
      }
      peer->watcher_thread = role->thread_id;
      if (options_.ranks > 0 && speaks_for_origin(*peer)) jobs_.front().expect(peer);
    } else if (const auto* allocator = std::get_if<Allocator>(&news)) {
      if (trial_.transcript != nullptr) trial_.transcript->add(peer->claim.rank, *allocator);
    } else if (auto* handling = std::get_if<Handling>(&news)) {
      peer->handling = std::move(*handling);
    } else if (auto* mishap = std::get_if<Mishap>(&news)) {
      peer->mishap = std::move(*mishap);
      if (speaks_for_origin(*peer)) origins_[std::size_t(peer->origin)].mishap = peer->mishap;
    } else if (const auto* farewell = std::get_if<Farewell>(&news)) {
      peer->farewell = {0, farewell->code, farewell->signal};
      // After one with no failure, the program's destructors may still make calls.
      if (peer->farewell->failed()) {
        part_with(peer, {*peer->farewell, peer->mishap, farewell->by_launcher});
      }
    }
  }
}

// A process that has said that it failed stays until it is released.
void Server::part_with(const PeerPtr& peer, Ending ending) {
  Job* job = peer->job;
  if (job != nullptr && options_.ranks > 0) {
    // A place ends with the launched process, which may be a shell that runs several programs. A
    // Python process that fails may never end, as it waits for its other threads.
    if (peer->is_python && ending.exit.failed()) job->end(peer->origin, ending);
  } else if (job != nullptr) {
    if (ending.by_launcher && !strays_.empty()) give_up_on_newcomers(*job);
    job->end(peer->claim.rank, ending);
    if (peer->is_launched) origins_[std::size_t(peer->origin)].was_reported = true;
    if (job->is_stopping()) return;
  } else if (ending.exit.failed() && ending.mishap && !peer->was_rank && !peer->is_launched) {
    const bool holds = options_.ranks == 0 && ending.mishap->intended_rank >= 0;
    strays_.push_back({std::move(ending), holds ? peer : nullptr, Clock::now() + hold_of_stray});
    if (holds) return;
  }
  release(*peer);
}

void Server::release(Peer& peer) {
  if (!peer.lifeline) return;
  const int descriptor = peer.lifeline->descriptor();
  peer.lifeline.reset();
  peer.watch.reset();
  peers_.erase(descriptor);
}

void Server::record_exit(const ChildExit& exit) {
  std::vector<PeerPtr> kin;
  for (const auto& [descriptor, peer] : peers_) {
    if (peer->origin == exit.child) kin.push_back(peer);
  }
  for (const PeerPtr& peer : kin) read_news(peer);
  Origin& origin = origins_[std::size_t(exit.child)];
  origin.exit = exit;
  if (options_.ranks > 0) return jobs_.front().end(exit.child, {exit, origin.mishap});
  if (const PeerPtr& peer = origin.peer; peer && peer->job != nullptr) {
    peer->job->end(peer->claim.rank, {exit, origin.mishap});
    origin.was_reported = true;
  }
  for (Job& job : jobs_) end_absent_origins(job);
}

// With a process for each node, one that has ended without joining is known at once.
void Server::end_absent_origins(Job& job) {
  if (options_.ranks > 0 || job.size() != std::ssize(origins_)) return;
  for (int index = 0; index < job.size(); ++index) {
    Origin& origin = origins_[std::size_t(index)];
    if (!origin.exit || origin.has_ranks || !job.is_vacant(index)) continue;
    job.end(index, {*origin.exit, origin.mishap});
    origin.was_reported = true;
  }
}

void Server::give_up_on_newcomers(Job& job) { job.give_up_on_newcomers(stray_failures()); }

void Server::retire(Job& job) {
  jobs_.remove_if([&](const Job& one) { return &one == &job; });
  std::erase_if(strays_, [](const Stray& stray) { return !stray.held; });
}

void Server::ask_positions() {
  for (const auto& [descriptor, peer] : peers_) {
    if (peer->watcher_thread != 0) peer->lifeline->send({});
  }
}

// Other news is passed over, since the run has been judged as it stood.
bool Server::take_positions() {
  bool has_all = true;
  for (const auto& [descriptor, peer] : peers_) {
    while (peer->watcher_thread != 0 && !peer->position && !peer->farewell) {
      const auto message = peer->lifeline->receive(false);
      if (!message) {
        has_all = has_all && peer->lifeline->ended();
        break;
      }
      const auto news = WireReader(*message).read<News>();
      if (const auto* position = std::get_if<Position>(&news)) peer->position = position->site;
    }
  }
  return has_all;
}

void Server::hang_up() {
  for (Job& job : jobs_) job.hang_up();
  newcomers_.clear();
  while (!peers_.empty()) release(*PeerPtr(peers_.begin()->second));
  listener_.close();
}

std::vector<Ending> Server::stray_failures() const {
  std::multimap<int, const Ending*> by_rank;
  for (const Stray& stray : strays_) {
    const int rank = stray.ending.mishap->intended_rank;
    by_rank.emplace(rank < 0 ? most_ranks : rank, &stray.ending);
  }
  std::vector<Ending> failures;
  for (const auto& [rank, ending] : by_rank) failures.push_back(*ending);
  return failures;
}

std::optional<Ending> Server::program_failure() const {
  for (const Origin& origin : origins_) {
    if (origin.exit && origin.exit->failed() && !origin.was_reported) {
      return Ending{*origin.exit, origin.mishap};
    }
  }
  return std::nullopt;
}

}  // namespace rw::sim

// What the members of a group set up together: notes to each other, and memory that they share.
#include <algorithm>
#include <cstring>

#include "group.hpp"
#include "library.hpp"
#include "notes.hpp"

namespace rw::ucx_backend {

using namespace std::chrono_literals;

// It polls for itself, as the group's thread may not exist yet, or be waiting for this caller.
std::vector<std::string> Group::share(Lock& lock, const std::string& own,
                                      Clock::time_point deadline) {
  const Complaints unheard;
  std::vector<std::string>& all = notes_.emplace_back(mesh_.size(), own);
  for (int rank = 0; rank < mesh_.size(); ++rank) {
    if (rank == mesh_.rank()) continue;
    traffic_.post({Direction::recv, rank, channel::note, all[rank].data(), own.size()}, nullptr);
    traffic_.post({Direction::send, rank, channel::note, all[mesh_.rank()].data(), own.size()},
                  nullptr);
  }
  while (traffic_.notes_in_flight() > 0) {
    if (traffic_.ended()) throw traffic_.error();
    if (rw_error* given_up = services->opening_error(owner_)) {
      const std::unique_ptr<rw_error, void (*)(rw_error*)> owner(given_up, services->free_error);
      traffic_.end({.how = Exit::aborted, .rank = mesh_.peer(mesh_.rank()).world_rank});
      throw Error(services->error_status(given_up), services->error_message(given_up));
    }
    if (Clock::now() > deadline) {
      traffic_.end({.how = Exit::aborted, .rank = mesh_.peer(mesh_.rank()).world_rank});
      throw Error(RW_ERROR_TIMEOUT,
                  "a member did not answer in time; check that every member is running and "
                  "reaches this host on RANKWISE_INTERFACE, or raise RANKWISE_CONNECT_TIMEOUT");
    }
    caller_polled_.store(true, std::memory_order_relaxed);
    if (traffic_.advance() || traffic_.notes_in_flight() == 0) continue;
    const bool armed = traffic_.arm();
    lock.unlock();
    wait_readable({mesh_.exits().descriptor(), armed ? mesh_.events() : -1}, armed ? 1ms : 20us);
    lock.lock();
    traffic_.check_exits();
  }
  std::vector<std::string> notes = std::move(all);
  notes_.pop_back();
  return notes;
}

std::vector<std::string> Group::share_texts(Lock& lock, const std::string& own) {
  const Clock::time_point deadline = Clock::now() + timeout_;
  const std::uint64_t own_length = own.size();
  const std::vector<std::string> packed =
      share(lock, {reinterpret_cast<const char*>(&own_length), sizeof own_length}, deadline);
  std::vector<std::uint64_t> lengths(packed.size());
  std::string padded = own;
  for (std::size_t rank = 0; rank < packed.size(); ++rank) {
    std::memcpy(&lengths[rank], packed[rank].data(), sizeof own_length);
    if (lengths[rank] > padded.size()) padded.resize(lengths[rank]);
  }
  std::vector<std::string> texts = share(lock, padded, deadline);
  for (std::size_t rank = 0; rank < texts.size(); ++rank) texts[rank].resize(lengths[rank]);
  return texts;
}

void Group::map_peers(std::uint64_t bytes, void** regions) {
  Lock lock(mutex_);
  // However this ends, the thread must look at what it left.
  const std::shared_ptr<void> wake_thread(nullptr, [&](void*) { thread_bell_.ring(); });
  const auto agree = [&](const std::string& own, std::size_t fields) {
    std::vector<Fields> all;
    for (const std::string& note : share_texts(lock, own)) {
      all.push_back(read_note(note, fields, mesh_.peer(static_cast<int>(all.size())).world_rank));
    }
    return all;
  };
  const auto probe = [&] { return Fields{std::to_string(mesh_.find_first_neighbour())}; };
  mesh_.settle_neighbours(agree(note_of(probe), 1));

  std::vector<void*> found(mesh_.size());
  const auto allocate = [&] {
    if (!mesh_.peer(mesh_.rank()).shares_memory) return Fields{""};
    found[mesh_.rank()] = regions_.emplace_back(mesh_.context(), bytes).data();
    return Fields{regions_.back().ticket()};
  };
  const std::vector<Fields> tickets = agree(note_of(allocate), 1);

  const auto attach = [&] {
    const Complaints complaints;
    for (int rank = 0; rank < mesh_.size(); ++rank) {
      const Mesh::Peer& peer = mesh_.peer(rank);
      if (!peer.shares_memory || peer.endpoint == nullptr) continue;
      found[rank] = peer_regions_.emplace_back(peer.endpoint, tickets[rank][0]).data();
      if (found[rank] != nullptr) continue;
      // With no shared memory left, UCX quietly allocates private memory.
      throw Error(RW_ERROR_SETUP, "UCX cannot map " + std::to_string(bytes) +
                                      " bytes of shared memory from rank " +
                                      std::to_string(peer.world_rank) + complaints.remark() + "; " +
                                      shared_memory_remedy);
    }
    return Fields{};
  };
  agree(note_of(attach), 0);
  std::copy(found.begin(), found.end(), regions);
}

}  // namespace rw::ucx_backend

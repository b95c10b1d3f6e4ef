#include "mesh.hpp"

#include <algorithm>
#include <bit>
#include <list>
#include <utility>

namespace rw::gloo_backend {

Mesh::Mesh(const rw_group_info& info)
    : network_(Network::on(info.network_interface == nullptr ? "" : info.network_interface)),
      peers_(info.size) {
  for (int rank = 0; rank < info.size; ++rank) {
    peers_[rank].world_rank = info.world_ranks == nullptr ? rank : info.world_ranks[rank];
  }
  const Deadline deadline = std::chrono::steady_clock::now() +
                            std::min<std::chrono::nanoseconds>(
                                std::chrono::nanoseconds(info.connect_timeout_ns), forever);
  try {
    context_ = connect(info, *network_, deadline);
    greet(deadline);
  } catch (const std::exception& error) {
    throw Error(RW_ERROR_SETUP, "Gloo could not connect rank " +
                                    std::to_string(peers_[info.rank].world_rank) +
                                    " to its group: " + error.what() +
                                    "; check that every member is running and reaches this host on "
                                    "RANKWISE_INTERFACE, or raise RANKWISE_CONNECT_TIMEOUT");
  }
}

// Without this, a rank that closed at once would fail a peer that is still connecting.
void Mesh::greet(Deadline deadline) {
  std::list<Transfer> greetings;
  for (int rank = 0; rank < context_->size; ++rank) {
    if (rank == context_->rank) continue;
    Peer& peer = peers_[rank];
    peer.listener = std::make_unique<Transfer>(
        Message{Direction::recv, rank, channel::farewell, &peer.farewell, sizeof(Cause)});
    peer.listener->post(*context_);
    for (const Direction direction : {Direction::recv, Direction::send}) {
      greetings.emplace_back(Message{direction, rank, channel::greeting, nullptr, 0})
          .post(*context_);
    }
  }
  for (Transfer& greeting : greetings) greeting.wait(time_until(deadline));
}

// Gloo cannot be asked whether a recv has ended, so this watches the word that the kernel fills.
// That is a race by design, and `fail_for` checks what it read.
[[gnu::no_sanitize_thread]] Mesh::Cause Mesh::Peer::last_words() const {
  return std::bit_cast<Cause>(__atomic_load_n(&farewell, __ATOMIC_SEQ_CST));
}

void Mesh::queue(Transfer& transfer) {
  const std::lock_guard lock(queue_mutex_);
  queued_.push_back(&transfer);
}

void Mesh::post_queued() {
  const std::lock_guard posting(posting_mutex_);
  std::vector<Transfer*> transfers;
  {
    const std::lock_guard lock(queue_mutex_);
    transfers.swap(queued_);
  }
  // Some may be another thread's. If they go unposted, its own call throws here.
  throw_if_ended();
  for (Transfer* transfer : transfers) {
    try {
      transfer->post(*context_);
    } catch (const std::bad_alloc&) {
      sever();
      throw;
    } catch (const std::exception&) {
      fail_for(transfer->peer());
    }
  }
}

bool Mesh::wait_briefly(Transfer& transfer) {
  try {
    return network_->wait_briefly(transfer);
  } catch (const std::runtime_error&) {
    fail_for(transfer.peer());
  }
}

bool Mesh::has_left(int peer) {
  if (peers_[peer].last_words().how != Exit::none) return true;
  const std::lock_guard lock(listeners_mutex_);
  Transfer& listener = *peers_[peer].listener;
  try {
    // A wait that is interrupted beforehand only looks for an error.
    listener.interrupt();
    listener.wait();
    return false;
  } catch (const std::runtime_error&) {
    return true;
  }
}

void Mesh::end_with(Cause cause) {
  Cause none{};
  cause_.compare_exchange_strong(none, cause);
}

void Mesh::leave(Exit how) { end_with({how, static_cast<std::uint32_t>(context_->rank)}); }

void Mesh::sever() noexcept {
  leave(Exit::aborted);
  std::call_once(severed_, [this] {
    Cause cause = cause_;
    std::list<Transfer> farewells;
    for (int rank = 0; rank < context_->size; ++rank) {
      if (rank == context_->rank) continue;
      try {
        farewells
            .emplace_back(Message{Direction::send, rank, channel::farewell, &cause, sizeof cause})
            .post(*context_);
      } catch (const std::exception&) {
        continue;  // that peer has gone already
      }
    }
    // An expired wait is the one thing that both wakes Gloo's other waits and closes its sockets
    // without a reset, which would discard what has been sent but not yet delivered.
    try {
      context_->createUnboundBuffer(nullptr, 0)->waitRecv(std::chrono::milliseconds(1));
    } catch (const std::exception&) {
      return;
    }
  });
}

void Mesh::fail_for(int peer) {
  const Cause farewell = peers_[peer].last_words();
  const bool said = farewell.how != Exit::none && farewell.rank < peers_.size();
  end_with(said ? farewell : Cause{Exit::vanished, static_cast<std::uint32_t>(peer)});
  sever();
  throw explain();
}

void Mesh::throw_if_ended() {
  if (cause_.load().how == Exit::none) return;
  sever();
  throw explain();
}

// A peer that merely closed or exited may have been done, and fails only the transfers with it.
void Mesh::throw_if_a_peer_gave_up() {
  for (int peer = 0; peer < context_->size; ++peer) {
    const Cause said = peers_[peer].last_words();
    const bool merely_closed = said.how == Exit::closed && static_cast<int>(said.rank) == peer;
    if (said.how != Exit::none && !merely_closed) fail_for(peer);
  }
}

Error Mesh::explain() const {
  const Cause cause = cause_;
  const std::string rank = "rank " + std::to_string(peers_[cause.rank].world_rank);
  if (cause.how == Exit::vanished) {
    return {RW_ERROR_PEER_LOST, "lost the connection to " + rank +
                                    ": its process crashed, was killed or exited early; see that "
                                    "rank's output for the cause, then restart the job"};
  }
  const bool closed = cause.how == Exit::closed;
  if (static_cast<int>(cause.rank) == context_->rank) {
    return {RW_ERROR_ABORTED, closed ? "the communicator was closed with this operation pending; "
                                       "wait for all work before closing"
                                     : "the communicator was aborted; open a new one"};
  }
  return {RW_ERROR_PEER_LOST,
          rank + (closed ? " closed its communicator while others still had calls with it; see "
                           "why it left early, and make the same calls on every rank"
                         : " aborted the communicator, after an error or a timeout there; see that "
                           "rank's output for the cause, then open a new communicator")};
}

}  // namespace rw::gloo_backend

#include "mesh.hpp"

#include <unistd.h>

#include <algorithm>

#include "library.hpp"

namespace rw::ucx_backend {
namespace {

/// The fields of the note in which a member introduces itself.
enum Card {
  worker_address,
  network_address,
  probe_ticket,
  kernel,
  numbering,
  process_id,
  card_size
};

/// Rounds in which every member leaves a note in the store and reads the others'. The first member
/// of each of a few blocks bundles its block's notes, so that the others need only a few requests.
class Meeting {
 public:
  Meeting(const rw_store& store, const Mesh& mesh, Clock::time_point deadline)
      : store_(store),
        mesh_(mesh),
        deadline_(deadline),
        block_size_((mesh.size() + most_blocks - 1) / most_blocks) {}

  std::vector<Fields> share(const std::string& round, const std::string& own, std::size_t fields) {
    const bool bundles = mesh_.rank() % block_size_ == 0;
    const std::string posted = bundles ? bundle(round, own) : own;
    const std::string key = round + std::to_string(mesh_.rank());
    check(store_.set(store_.context, key.c_str(), posted.data(), posted.size()), mesh_.rank());
    // All are read before any is judged, so that the store's host does not leave too soon.
    std::vector<std::string> bundled;
    for (int first = 0; first < mesh_.size(); first += block_size_) {
      bundled.push_back(first == mesh_.rank() ? posted : get_bundle(round, first));
    }
    std::vector<Fields> all;
    for (const std::string& block : bundled) {
      const int first = static_cast<int>(all.size());
      for (const std::string& note :
           read_note(block, end_of_block(first) - first, world_rank(first))) {
        all.push_back(read_note(note, fields, world_rank(static_cast<int>(all.size()))));
      }
    }
    return all;
  }

 private:
  static constexpr int most_blocks = 8;

  [[nodiscard]] int world_rank(int rank) const { return mesh_.peer(rank).world_rank; }

  [[nodiscard]] int end_of_block(int first) const {
    return std::min(first + block_size_, mesh_.size());
  }

  std::string bundle(const std::string& round, const std::string& own) {
    return note_of([&] {
      Fields notes{own};
      for (int rank = mesh_.rank() + 1; rank < end_of_block(mesh_.rank()); ++rank) {
        notes.push_back(get(round, rank));
      }
      return notes;
    });
  }

  std::string get_bundle(const std::string& round, int first) {
    try {
      return get(round, first);
    } catch (const Error&) {
      // It may only be waiting for another, who is then the one to name.
      for (int rank = first + 1; rank < end_of_block(first); ++rank) get(round, rank);
      throw;
    }
  }

  std::string get(const std::string& round, int rank) {
    const auto keep = [](void* target, const void* data, std::size_t size) {
      static_cast<std::string*>(target)->assign(static_cast<const char*>(data), size);
    };
    const auto left = std::max<std::chrono::nanoseconds>(deadline_ - Clock::now(), {});
    const std::string key = round + std::to_string(rank);
    std::string note;
    check(store_.get(store_.context, key.c_str(), left.count(), keep, &note), rank);
    return note;
  }

  void check(rw_error* error, int rank) const {
    if (error == nullptr) return;
    const std::unique_ptr<rw_error, void (*)(rw_error*)> owner(error, services->free_error);
    if (services->error_status(error) != RW_ERROR_TIMEOUT) {
      throw Error(RW_ERROR_SETUP, services->error_message(error));
    }
    throw Error(RW_ERROR_SETUP, "rank " + std::to_string(world_rank(rank)) +
                                    " did not give its UCX address in time; check that it is "
                                    "running, or raise RANKWISE_CONNECT_TIMEOUT");
  }

  rw_store store_;
  const Mesh& mesh_;
  Clock::time_point deadline_;
  int block_size_;
};

}  // namespace

Mesh::Mesh(const rw_group_info& info, Clock::time_point deadline)
    : rank_(info.rank), peers_(info.size) {
  for (int rank = 0; rank < size(); ++rank) {
    peers_[rank].world_rank = info.world_ranks == nullptr ? rank : info.world_ranks[rank];
  }
  Meeting meeting(*info.store, *this, deadline);
  const std::string card = note_of([&] {
    create_worker(info.network_interface);
    return Fields{address(0),
                  address(UCP_WORKER_ADDRESS_FLAG_NET_ONLY),
                  probe_.emplace(context(), 1).ticket(),
                  kernel_identity(),
                  process_numbering(),
                  std::to_string(getpid())};
  });
  const std::vector<Fields> cards = meeting.share("card/", card, card_size);

  const std::string linked = note_of([&] {
    const Fields& own = cards[rank_];
    for (int rank = 0; rank < size(); ++rank) {
      if (rank == rank_) continue;
      const Fields& theirs = cards[rank];
      // UCX watches a peer in shared memory by its process id, which means nothing in another
      // container, even one that shares this one's memory.
      const bool same_numbering = theirs[numbering] == own[numbering];
      connect(rank, theirs[same_numbering ? worker_address : network_address]);
      if (same_numbering && !own[numbering].empty() && theirs[process_id] != own[process_id]) {
        exits_.add(std::stoi(theirs[process_id]), rank);
      }
      if (theirs[kernel] == own[kernel]) peers_[rank].probe_ticket = theirs[probe_ticket];
    }
    return Fields{};
  });
  meeting.share("linked/", linked, 0);
}

// Ranks share memory if they can map each other's, which leaves the choice to UCX's settings.
int Mesh::find_first_neighbour() const {
  const Complaints unheard;
  for (int rank = 0; rank < rank_; ++rank) {
    const Peer& peer = peers_[rank];
    if (peer.probe_ticket.empty() || peer.endpoint == nullptr || peer.unreachable) continue;
    if (PeerRegion(peer.endpoint, peer.probe_ticket).data() != nullptr) return rank;
  }
  return rank_;
}

void Mesh::settle_neighbours(const std::vector<Fields>& firsts) {
  probe_.reset();
  for (int rank = 0; rank < size(); ++rank) {
    if (rank == rank_ || firsts[rank] != firsts[rank_]) continue;
    peers_[rank].shares_memory = peers_[rank_].shares_memory = true;
  }
}

void Mesh::create_worker(const char* interface) {
  // UCX blames the peer, or aborts the process, if they run out while it connects.
  require_descriptors(32 + 3 * size());
  const SignalsBlocked blocked;  // for UCX's own thread
  const SegmentsKeptPrivate kept_private;
  context_ = context_on(interface == nullptr ? "" : interface);
  const Complaints complaints;
  const auto check = [&](ucs_status_t status) {
    if (status == UCS_ERR_NO_MEMORY || status == UCS_ERR_SHMEM_SEGMENT ||
        status == UCS_ERR_NO_RESOURCE) {
      complaints.check(status, "UCX cannot get shared memory for its queues", shared_memory_remedy);
    }
    complaints.check(status, "UCX cannot open its transports",
                     "check UCX_TLS, UCX_NET_DEVICES and `ulimit -n`");
  };
  ucp_worker_params_t params{};
  params.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE;
  params.thread_mode = UCS_THREAD_MODE_SERIALIZED;
  ucp_worker_h created = nullptr;
  check(ucp.worker_create(context(), &params, &created));
  worker_ = {created, [](ucp_worker_h ended) {
               const Complaints unheard;  // of messages and requests that a failure left behind
               ucp.worker_destroy(ended);
             }};
  check(ucp.worker_get_efd(created, &events_));
}

std::string Mesh::address(std::uint32_t flags) const {
  const Complaints complaints;
  ucp_worker_attr_t attributes{};
  attributes.field_mask = UCP_WORKER_ATTR_FIELD_ADDRESS | UCP_WORKER_ATTR_FIELD_ADDRESS_FLAGS;
  attributes.address_flags = flags;
  complaints.check(ucp.worker_query(worker(), &attributes), "UCX cannot give its address",
                   transport_remedy);
  std::string bytes(reinterpret_cast<const char*>(attributes.address), attributes.address_length);
  ucp.worker_release_address(worker(), attributes.address);
  return bytes;
}

void Mesh::connect(int rank, const std::string& address) {
  ucp_ep_params_t params{};
  params.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS | UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE |
                      UCP_EP_PARAM_FIELD_ERR_HANDLER;
  params.address = reinterpret_cast<const ucp_address_t*>(address.data());
  // In the default mode, UCX 1.13 aborts the process that receives from a dead one.
  params.err_mode = UCP_ERR_HANDLING_MODE_PEER;
  params.err_handler.arg = this;
  params.err_handler.cb = [](void* argument, ucp_ep_h endpoint, ucs_status_t /*status*/) {
    Mesh& mesh = *static_cast<Mesh*>(argument);
    for (Peer& peer : mesh.peers_) peer.unreachable |= peer.endpoint == endpoint;
    mesh.alarm_ = true;
  };
  const Complaints complaints;
  complaints.check(ucp.ep_create(worker(), &params, &peers_[rank].endpoint),
                   "UCX has no usable transport to rank " + std::to_string(peers_[rank].world_rank),
                   transport_remedy);
}

void Mesh::disconnect() noexcept {
  const Complaints unheard;
  const Clock::time_point deadline = Clock::now() + std::chrono::seconds(1);
  ucp_request_param_t params{};
  params.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS;
  params.flags = UCP_EP_CLOSE_FLAG_FORCE;
  for (Peer& peer : peers_) {
    if (peer.endpoint == nullptr) continue;
    void* closing = ucp.ep_close_nbx(std::exchange(peer.endpoint, nullptr), &params);
    if (!UCS_PTR_IS_PTR(closing)) continue;
    while (ucp.request_check_status(closing) == UCS_INPROGRESS && Clock::now() < deadline) {
      ucp.worker_progress(worker());
    }
    ucp.request_free(closing);
  }
}

}  // namespace rw::ucx_backend

#include "traffic.hpp"

#include <algorithm>

#include "library.hpp"

namespace rw::ucx_backend {
namespace {

using namespace std::chrono_literals;

// A recv names no sender, so the tag does.
ucp_tag_t tag_from(int sender, std::uint64_t tag) {
  return static_cast<std::uint64_t>(sender) << 33 | tag;
}

bool means_lost_peer(ucs_status_t status) {
  return status == UCS_ERR_CONNECTION_RESET || status == UCS_ERR_ENDPOINT_TIMEOUT ||
         status == UCS_ERR_NOT_CONNECTED || status == UCS_ERR_UNREACHABLE ||
         status == UCS_ERR_CANCELED;
}

template <class Item>
Item take_last(std::vector<Item>& items, Item none) {
  if (items.empty()) return none;
  const Item item = items.back();
  items.pop_back();
  return item;
}

}  // namespace

Traffic::Traffic(Mesh& mesh) : mesh_(mesh), peers_(mesh.size()) {
  departures_.reserve(peers_.size());
  for (int rank = 0; rank < mesh_.size(); ++rank) {
    if (rank == mesh_.rank()) continue;
    start({Direction::recv, rank, channel::farewell, &peers_[rank].farewell, sizeof(Cause)},
          nullptr);
  }
}

Traffic::~Traffic() {
  const Complaints unheard;
  mesh_.disconnect();
  // Releasing a request also keeps UCX from calling back about it.
  for (const Transfer& transfer : transfers_) {
    if (transfer.handle != nullptr) ucp.request_free(transfer.handle);
  }
}

void Traffic::post(const Message& message, rw_request* request) {
  const bool peer_is_gone = has_left(message.peer);
  if (peer_is_gone && message.direction == Direction::send) end(departure(message.peer));
  if (ended()) throw error();
  start(message, request);
  ++(request != nullptr ? requests_ : notes_);
  must_judge_ |= peer_is_gone;  // it may have sent this before it left
  collect();
}

void Traffic::start(const Message& message, rw_request* request) {
  if (spare_.empty()) {
    // With this room, nothing can fail once UCX has the transfer.
    const std::size_t room = 2 * (transfers_.size() + requests_ + 1);
    if (spare_.capacity() <= transfers_.size()) spare_.reserve(room);
    if (returned_.capacity() <= transfers_.size()) returned_.reserve(room);
    spare_.push_back(&transfers_.emplace_back());
  }
  if (std::min(finished_.capacity(), failed_.capacity()) <= requests_) {
    finished_.reserve(2 * requests_ + 1);
    failed_.reserve(2 * requests_ + 1);
  }
  Transfer& transfer = *take_last<Transfer*>(spare_, nullptr);
  transfer = {.traffic = this, .message = message, .request = request, .in_use = true};
  void* result = hand_to_ucx(transfer);
  if (UCS_PTR_IS_PTR(result)) {
    transfer.handle = result;
  } else {
    transfer.status = UCS_PTR_STATUS(result);
    returned_.push_back(&transfer);
  }
}

void* Traffic::hand_to_ucx(Transfer& transfer) {
  const Message& message = transfer.message;
  ucp_request_param_t params{};
  params.op_attr_mask =
      UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA | UCP_OP_ATTR_FIELD_MEMORY_TYPE;
  params.user_data = &transfer;
  params.memory_type = UCS_MEMORY_TYPE_HOST;
  static constexpr auto give_back = [](void* /*handle*/, ucs_status_t status, void* data) {
    auto* returned = static_cast<Transfer*>(data);
    returned->status = status;
    returned->traffic->returned_.push_back(returned);
  };
  if (message.direction == Direction::send) {
    params.cb.send = give_back;
    // A synchronous send is as unsafe on a new connection as `Mesh::find_first_neighbour` is.
    const bool is_synchronous =
        message.tag == channel::farewell && peers_[message.peer].is_connected;
    const auto send = is_synchronous ? ucp.tag_send_sync_nbx : ucp.tag_send_nbx;
    return send(mesh_.peer(message.peer).endpoint, message.data, message.bytes,
                tag_from(mesh_.rank(), message.tag), &params);
  }
  // UCX 1.13 does not give the length of a recv that ends at once.
  params.op_attr_mask |= UCP_OP_ATTR_FLAG_NO_IMM_CMPL;
  params.cb.recv = [](void* handle, ucs_status_t status, const ucp_tag_recv_info_t* info,
                      void* data) {
    if (status == UCS_OK) static_cast<Transfer*>(data)->received = info->length;
    give_back(handle, status, data);
  };
  return ucp.tag_recv_nbx(mesh_.worker(), message.data, message.bytes,
                          tag_from(message.peer, message.tag), ~ucp_tag_t{0}, &params);
}

bool Traffic::advance() {
  if (ended()) return false;
  const bool moved = ucp.worker_progress(mesh_.worker()) != 0 || !returned_.empty();
  must_judge_ |= mesh_.take_alarm();
  collect();
  return moved;
}

bool Traffic::arm() { return !ended() && ucp.worker_arm(mesh_.worker()) == UCS_OK; }

void Traffic::check_exits() {
  for (int rank = 0; (rank = mesh_.exits().take_ended()) >= 0;) {
    peers_[rank].suspected = must_judge_ = true;
  }
  collect();
}

void Traffic::collect() {
  while (auto* transfer = take_last<Transfer*>(returned_, nullptr)) conclude(*transfer);
  if (must_judge_ && !ended()) judge_departures();
}

void Traffic::conclude(Transfer& transfer) {
  if (transfer.handle != nullptr) ucp.request_free(std::exchange(transfer.handle, nullptr));
  const Message& message = transfer.message;
  if (message.tag == channel::farewell) {
    conclude_farewell(transfer);
  } else if (transfer.status != UCS_OK ||
             (message.direction == Direction::recv && transfer.received != message.bytes)) {
    if (transfer.request != nullptr) failed_.push_back(transfer.request);
    // One with a lost peer stays in use, and so fails when that peer is judged.
    if (means_lost_peer(transfer.status) || mesh_.peer(message.peer).unreachable) {
      transfer.request = nullptr;
      peers_[message.peer].suspected = must_judge_ = true;
      return;
    }
    fail(transfer);
  } else if (transfer.request != nullptr) {
    finished_.push_back(transfer.request);
  } else {
    --notes_;
    peers_[message.peer].is_connected |= message.direction == Direction::send;
  }
  transfer.in_use = false;
  spare_.push_back(&transfer);
}

void Traffic::conclude_farewell(const Transfer& transfer) {
  const int rank = transfer.message.peer;
  Peer& peer = peers_[rank];
  if (transfer.message.direction == Direction::send) {
    peer.has_heard = true;
  } else if (transfer.status == UCS_OK && !has_left(rank)) {
    peer.departure = peer.farewell;
    if (peer.farewell.how != Exit::closed || peer.farewell.rank != world_rank(rank)) {
      return end(peer.farewell);
    }
    departures_.push_back(rank);
    must_judge_ = true;
  }
}

void Traffic::fail(const Transfer& transfer) {
  const Exit how = transfer.status == UCS_OK                      ? Exit::too_short
                   : transfer.status == UCS_ERR_MESSAGE_TRUNCATED ? Exit::too_long
                                                                  : Exit::failed;
  end({how, world_rank(mesh_.rank()), world_rank(transfer.message.peer), transfer.status,
       transfer.received, transfer.message.bytes});
}

// What a member sent before it left, its farewell included, may still be on its way in. Other
// members may never pause, hence the limit.
void Traffic::drain() {
  const Clock::time_point deadline = Clock::now() + 200ms;
  for (int quiet_turns = 0; quiet_turns < 4 && !ended() && Clock::now() < deadline;) {
    quiet_turns = ucp.worker_progress(mesh_.worker()) == 0 ? quiet_turns + 1 : 0;
    while (auto* transfer = take_last<Transfer*>(returned_, nullptr)) conclude(*transfer);
  }
}

void Traffic::judge_departures() {
  const Complaints unheard;
  drain();
  must_judge_ = false;
  mesh_.take_alarm();
  for (int rank = 0; rank < mesh_.size(); ++rank) {
    if (has_left(rank) || !(peers_[rank].suspected || mesh_.peer(rank).unreachable)) continue;
    peers_[rank].departure = {.how = Exit::vanished, .rank = world_rank(rank)};
    departures_.push_back(rank);
  }
  for (const Transfer& transfer : transfers_) {
    const Message& message = transfer.message;
    if (transfer.in_use && message.tag != channel::farewell && has_left(message.peer)) {
      end(departure(message.peer));
    }
  }
}

rw_request* Traffic::take_finished() {
  if (!finished_.empty()) --requests_;
  return take_last<rw_request*>(finished_, nullptr);
}

int Traffic::take_departed() { return take_last(departures_, -1); }

void Traffic::end(const Cause& cause) {
  if (!ended()) cause_ = cause;
}

bool Traffic::all_have_heard() const {
  for (int rank = 0; rank < mesh_.size(); ++rank) {
    const Peer& peer = peers_[rank];
    const bool is_gone = has_left(rank) || peer.suspected || mesh_.peer(rank).unreachable;
    if (rank != mesh_.rank() && !is_gone && !peer.has_heard) return false;
  }
  return true;
}

std::vector<rw_request*> Traffic::leave(Clock::duration timeout) {
  const Complaints unheard;
  const auto cancel_recvs = [&](bool farewells) {
    for (const Transfer& transfer : transfers_) {
      const Message& message = transfer.message;
      if (transfer.handle != nullptr && message.direction == Direction::recv &&
          (message.tag == channel::farewell) == farewells) {
        ucp.request_cancel(mesh_.worker(), transfer.handle);
      }
    }
  };
  // These fail whatever UCX still makes of them, and are no sign of a lost peer.
  collect();
  for (Transfer& transfer : transfers_) {
    if (transfer.in_use && transfer.request != nullptr) failed_.push_back(transfer.request);
    transfer.request = nullptr;
  }
  const auto collect_farewells = [&] {
    while (auto* transfer = take_last<Transfer*>(returned_, nullptr)) {
      if (transfer->message.tag == channel::farewell) conclude(*transfer);
    }
  };
  cancel_recvs(false);
  for (int rank = 0; rank < mesh_.size(); ++rank) {
    if (rank == mesh_.rank() || has_left(rank) || mesh_.peer(rank).unreachable) continue;
    start({Direction::send, rank, channel::farewell, &cause_, sizeof cause_}, nullptr);
  }

  // A peer that has heard has also got all that was sent before, which an orderly close owes it.
  const bool is_orderly = cause_.how == Exit::closed && cause_.rank == world_rank(mesh_.rank());
  // But a stopped peer must not keep this rank until its other groups have given up on it.
  const Clock::duration patience = std::clamp<Clock::duration>(timeout / 2, 500ms, 10s);
  const Clock::time_point deadline = Clock::now() + (is_orderly ? patience : 500ms);
  while (!all_have_heard() && Clock::now() < deadline) {
    const bool moved = ucp.worker_progress(mesh_.worker()) != 0;
    collect_farewells();
    if (moved || all_have_heard()) continue;
    const bool armed = ucp.worker_arm(mesh_.worker()) == UCS_OK;
    wait_readable({mesh_.exits().descriptor(), armed ? mesh_.events() : -1}, armed ? 10ms : 50us);
    for (int rank = 0; (rank = mesh_.exits().take_ended()) >= 0;) peers_[rank].suspected = true;
  }
  cancel_recvs(true);
  mesh_.disconnect();
  returned_.clear();
  requests_ -= failed_.size();
  return std::move(failed_);
}

}  // namespace rw::ucx_backend

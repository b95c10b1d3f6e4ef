#pragma once

#include <cstdint>
#include <deque>
#include <vector>

#include "cause.hpp"
#include "mesh.hpp"

namespace rw::ucx_backend {

enum class Direction { send, recv };

/// The low half of a UCX tag is the core's. The plugin's own messages lie above it.
namespace channel {
inline constexpr std::uint64_t note = 1ULL << 32;
inline constexpr std::uint64_t farewell = note + 1;
}  // namespace channel

struct Message {
  Direction direction;
  int peer;
  std::uint64_t tag;
  void* data;
  std::uint64_t bytes;
};

/// A rank's sends and recvs, and what it knows of members that have left. One thread at a time.
///
/// A member that has closed or died fails only a transfer with it, since it may have been done.
/// Any failure ends the traffic for good, and the peers are told why.
class Traffic {
 public:
  explicit Traffic(Mesh& mesh);
  ~Traffic();
  Traffic(const Traffic&) = delete;
  Traffic& operator=(const Traffic&) = delete;

  /// `request` is null for the plugin's own messages. Throws if the traffic has ended.
  void post(const Message& message, rw_request* request);

  /// Moves transfers along a little, and says whether any did.
  bool advance();
  /// True if the mesh's events will announce more to do, and false if there is some now.
  bool arm();
  void check_exits();

  /// Requests that were posted and are not yet taken.
  [[nodiscard]] std::size_t requests() const { return requests_; }
  [[nodiscard]] std::size_t notes_in_flight() const { return notes_; }
  /// A request that has succeeded, or null.
  rw_request* take_finished();

  /// How a member left, unless its farewell ended the traffic.
  [[nodiscard]] const Cause& departure(int rank) const { return peers_[rank].departure; }
  /// A member that has left, each once, or -1.
  int take_departed();

  /// The first cause stands.
  void end(const Cause& cause);
  [[nodiscard]] bool ended() const { return cause_.how != Exit::none; }
  [[nodiscard]] Error error() const { return explain(cause_, world_rank(mesh_.rank())); }

  /// After `end`: tells the peers, and waits a while for them to have heard. UCX then touches no
  /// buffer again, and the result is the requests that it left unfinished.
  std::vector<rw_request*> leave(Clock::duration timeout);

 private:
  struct Transfer {
    Traffic* traffic = nullptr;
    Message message{};
    rw_request* request = nullptr;
    void* handle = nullptr;  // UCX's, while it has the transfer
    ucs_status_t status = UCS_OK;
    std::uint64_t received = 0;
    bool in_use = false;
  };

  struct Peer {
    Cause farewell;  // a recv's buffer
    Cause departure;
    bool suspected = false;
    bool is_connected = false;  // a note has gone out to it
    bool has_heard = false;     // this rank's farewell
  };

  void start(const Message& message, rw_request* request);
  void* hand_to_ucx(Transfer& transfer);
  void collect();
  void conclude(Transfer& transfer);
  void conclude_farewell(const Transfer& transfer);
  void fail(const Transfer& transfer);
  void drain();
  void judge_departures();
  [[nodiscard]] bool has_left(int rank) const { return departure(rank).how != Exit::none; }
  [[nodiscard]] bool all_have_heard() const;
  [[nodiscard]] int world_rank(int rank) const { return mesh_.peer(rank).world_rank; }

  Mesh& mesh_;
  std::vector<Peer> peers_;
  std::deque<Transfer> transfers_;  // reused, so that a steady program allocates nothing
  std::vector<Transfer*> spare_;
  std::vector<Transfer*> returned_;  // by UCX's callbacks
  std::vector<rw_request*> finished_;
  std::vector<rw_request*> failed_;
  std::vector<int> departures_;
  std::size_t requests_ = 0;
  std::size_t notes_ = 0;
  bool must_judge_ = false;
  Cause cause_;
};

}  // namespace rw::ucx_backend

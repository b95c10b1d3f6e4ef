#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "connect.hpp"
#include "error.hpp"
#include "network.hpp"
#include "transfer.hpp"

namespace rw::gloo_backend {

enum class Exit : std::uint32_t { none, closed, aborted, vanished };

/// One rank's connections to its group, and how they end.
///
/// A recv stays posted for each peer's farewell, which says who left and how. A rank that fails
/// because of another passes that one's farewell on, so that all of them name the first. The same
/// recv shows when a connection has ended without one.
///
/// Everything but `leave` and the destructor must run on a `quiet_thread`.
class Mesh {
 public:
  /// Returns once every member is connected.
  explicit Mesh(const rw_group_info& info);

  [[nodiscard]] gloo::Context& context() const { return *context_; }

  /// Transfers are posted in the order of these calls, by the next `post_queued`.
  void queue(Transfer& transfer);
  void post_queued();

  /// False if the wait was interrupted.
  bool wait_briefly(Transfer& transfer);

  /// True once nothing more will come from `peer`.
  bool has_left(int peer);

  /// Makes what follows fail, unless the mesh has ended already. Does not block.
  void leave(Exit how);

  /// Leaves and closes every connection. Gloo then touches no buffer of this mesh.
  void sever() noexcept;

  /// These sever the mesh and throw why it ended.
  [[noreturn]] void fail_for(int peer);
  void throw_if_ended();
  void throw_if_a_peer_gave_up();

 private:
  struct Cause {
    Exit how;
    std::uint32_t rank;
  };

  struct Peer {
    [[nodiscard]] Cause last_words() const;

    int world_rank = 0;
    std::uint64_t farewell = 0;          // a `Cause`, and the buffer of `listener`
    std::unique_ptr<Transfer> listener;  // null for this rank
  };

  void greet(Deadline deadline);
  void end_with(Cause cause);
  [[nodiscard]] Error explain() const;

  std::shared_ptr<Network> network_;
  std::shared_ptr<gloo::Context> context_;
  std::vector<Peer> peers_;
  std::atomic<Cause> cause_;

  std::mutex queue_mutex_;
  std::vector<Transfer*> queued_;
  std::mutex posting_mutex_;
  std::mutex listeners_mutex_;
  std::once_flag severed_;
};

}  // namespace rw::gloo_backend

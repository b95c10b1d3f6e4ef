#pragma once

#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "context.hpp"
#include "notes.hpp"
#include "rankwise/plugin.h"
#include "region.hpp"
#include "system.hpp"

namespace rw::ucx_backend {

/// One rank's UCX worker, with an endpoint to every other member of its group.
class Mesh {
 public:
  struct Peer {
    int world_rank = 0;
    ucp_ep_h endpoint = nullptr;  // null for this rank, and once disconnected
    bool shares_memory = false;   // with this rank, which counts if any other does
    bool unreachable = false;     // its endpoint has failed
    std::string probe_ticket;     // if it runs on this kernel
  };

  /// Meets the others through the store. If one member fails, all throw its error.
  Mesh(const rw_group_info& info, Clock::time_point deadline);
  ~Mesh() { disconnect(); }
  Mesh(const Mesh&) = delete;
  Mesh& operator=(const Mesh&) = delete;

  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] int size() const { return static_cast<int>(peers_.size()); }
  [[nodiscard]] const Peer& peer(int rank) const { return peers_[rank]; }
  [[nodiscard]] ucp_context_h context() const { return context_.get(); }
  [[nodiscard]] ucp_worker_h worker() const { return worker_.get(); }
  /// Readable when the worker, once armed, has an event.
  [[nodiscard]] int events() const { return events_; }
  ExitWatch& exits() { return exits_; }

  /// The lowest rank whose memory this one can map. Ask only once every connection has carried a
  /// message: UCX 1.13 aborts the process if a peer dies while what this sends waits for one.
  [[nodiscard]] int find_first_neighbour() const;

  /// Sets `shares_memory`, from what each member found.
  void settle_neighbours(const std::vector<Fields>& firsts);

  /// Whether an endpoint has failed since the last call.
  bool take_alarm() { return std::exchange(alarm_, false); }

  /// Drops every connection and what it has not yet sent.
  void disconnect() noexcept;

 private:
  void create_worker(const char* interface);
  [[nodiscard]] std::string address(std::uint32_t flags) const;
  void connect(int rank, const std::string& address);

  int rank_;
  std::vector<Peer> peers_;
  ExitWatch exits_;
  Context context_;
  std::shared_ptr<ucp_worker> worker_;
  std::optional<Region> probe_;  // for the others to try to map
  int events_ = -1;
  bool alarm_ = false;
};

}  // namespace rw::ucx_backend

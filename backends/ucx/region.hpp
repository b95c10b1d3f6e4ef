#pragma once

#include <ucp/api/ucp.h>

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

namespace rw::ucx_backend {

inline constexpr const char* shared_memory_remedy =
    "raise the System V limits (kernel.shmall, shmmax, shmmni); if UCX_TLS is set, also free or "
    "enlarge /dev/shm (in Docker, --shm-size); or do without shared memory, with UCX_TLS=tcp";

/// Zeroed memory that UCX has allocated, as shared memory if it could. The kernel frees it when the
/// last process that maps it ends.
class Region {
 public:
  Region(ucp_context_h context, std::uint64_t bytes);

  [[nodiscard]] void* data() const { return data_; }

  /// What a peer makes a `PeerRegion` from.
  [[nodiscard]] const std::string& ticket() const { return ticket_; }

 private:
  std::shared_ptr<ucp_mem> memory_;
  void* data_ = nullptr;
  std::string ticket_;
};

/// Another rank's `Region`, mapped here. It may outlive the endpoint, but not its worker.
class PeerRegion {
 public:
  PeerRegion(ucp_ep_h endpoint, std::string_view ticket);

  /// Null if it cannot be mapped.
  [[nodiscard]] void* data() const { return data_; }

 private:
  std::shared_ptr<ucp_rkey> key_;
  void* data_ = nullptr;
};

}  // namespace rw::ucx_backend

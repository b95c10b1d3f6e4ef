#pragma once

#include <ucp/api/ucp.h>

#include <string>

namespace rw::ucx_backend {

// clang-format off
#define RW_UCP_FUNCTIONS(X) \
  X(cleanup) X(config_modify) X(config_read) X(config_release) X(ep_close_nbx) X(ep_create) \
  X(ep_rkey_unpack) X(get_version_string) X(init_version) X(mem_map) X(mem_query) X(mem_unmap) \
  X(request_cancel) X(request_check_status) X(request_free) X(rkey_buffer_release) \
  X(rkey_destroy) X(rkey_pack) X(rkey_ptr) X(tag_recv_nbx) X(tag_send_nbx) X(tag_send_sync_nbx) \
  X(worker_arm) X(worker_create) X(worker_destroy) X(worker_get_efd) X(worker_progress) \
  X(worker_query) X(worker_release_address)
// clang-format on

/// UCX's functions, without their prefix.
struct Library {
#define RW_DECLARE(name) decltype(&ucp_##name) name;  // NOLINT(bugprone-macro-parentheses)
  RW_UCP_FUNCTIONS(RW_DECLARE)
#undef RW_DECLARE
  decltype(&ucs_status_string) status_string;
};

inline Library ucp{};

/// Fills `ucp`, for good. Throws if UCX cannot be loaded.
void load_library();

/// While one exists, the warnings and errors that UCX would print from this thread become debug
/// messages. A host program that uses UCX itself still gets its own.
class Complaints {
 public:
  Complaints();
  ~Complaints();
  Complaints(const Complaints&) = delete;
  Complaints& operator=(const Complaints&) = delete;

  /// Throws, with the last things that UCX said, unless `status` is success.
  void check(ucs_status_t status, const std::string& action, const char* remedy) const;

  /// Empty, or a remark in parentheses with a space before it.
  [[nodiscard]] std::string remark() const;

  void add(const char* line);

 private:
  Complaints* outer_;
  std::string first_;
  std::string last_;
};

}  // namespace rw::ucx_backend

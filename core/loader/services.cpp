#include "loader/services.hpp"

#include <cstdio>

#include "control/session.hpp"
#include "dispatch/comm.hpp"
#include "kernels/reduce.hpp"
#include "rankwise/rankwise.h"
#include "support/settings.hpp"

namespace rw {
namespace {

void complete(rw_request* request, rw_error* error) noexcept { request->complete(ErrorPtr(error)); }

void peer_failed(rw_comm* owner, std::int32_t rank, const char* reason) noexcept {
  Comm& comm = *static_cast<Comm*>(owner);
  const bool is_member = rank >= 0 && rank < comm.size();
  // The links then fail only the calls that need it.
  if (is_member && comm.job().peers && comm.job().peers->has_left_in_order(comm, rank)) return;
  const int lost = is_member ? comm.group().world_rank(rank) : rank;
  Failure failure(RW_ERROR_PEER_LOST, fmt::format("rank {} is gone: {}", lost, or_empty(reason)));
  if (is_member) failure.lost_ranks = {lost};
  comm.transport().fail(failure);
}

rw_error* opening_error(rw_comm* owner) noexcept {
  return guarded([&] { static_cast<Comm*>(owner)->throw_if_opening_is_futile(); });
}

void group_failed(rw_comm* owner, rw_error* error) noexcept {
  static_cast<Comm*>(owner)->transport().fail(*ErrorPtr(error));
}

void log(rw_log_level level, const char* message) noexcept {
  try {
    if (level == RW_LOG_DEBUG && !settings::debug.flag()) return;
  } catch (const Failure&) {
    // Whoever set it to something else wants the messages.
  }
  std::fprintf(stderr, "rankwise: %s\n", printable(or_empty(message)).c_str());
}

}  // namespace

const rw_services& services() {
  static constexpr rw_services table{.struct_size = sizeof(rw_services),
                                     .make_error = rw_error_create,
                                     .error_status = rw_error_status,
                                     .error_message = rw_error_message,
                                     .free_error = rw_error_free,
                                     .complete = complete,
                                     .peer_failed = peer_failed,
                                     .reduce = reduce,
                                     .log = log,
                                     .group_failed = group_failed,
                                     .opening_error = opening_error};
  return table;
}

}  // namespace rw

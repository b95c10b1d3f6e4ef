#include "cause.hpp"

#include "library.hpp"

namespace rw::ucx_backend {
namespace {

std::string named(int rank) { return "rank " + std::to_string(rank); }

Error wrong_length(const Cause& cause) {
  const std::string message = cause.how == Exit::too_long
                                  ? "a message from " + named(cause.peer) + " is longer"
                                  : "a message of " + std::to_string(cause.sent_bytes) +
                                        " bytes from " + named(cause.peer) + " is shorter";
  return {RW_ERROR_BACKEND, message + " than its recv of " + std::to_string(cause.expected_bytes) +
                                " bytes on " + named(cause.rank) +
                                "; make the sizes agree, or run with RANKWISE_CHECKS=1 to see "
                                "both calls"};
}

}  // namespace

Error explain(const Cause& cause, int reader) {
  const std::string rank = named(cause.rank);
  switch (cause.how) {
    case Exit::too_long:
    case Exit::too_short:
      return wrong_length(cause);
    case Exit::failed:
      return {RW_ERROR_BACKEND, "UCX failed a transfer of " + rank + " with " + named(cause.peer) +
                                    ": " +
                                    ucp.status_string(static_cast<ucs_status_t>(cause.status)) +
                                    "; RANKWISE_DEBUG=1 shows what UCX says about it"};
    case Exit::vanished:
      return {RW_ERROR_PEER_LOST, "lost the connection to " + rank +
                                      ": its process crashed, was killed or exited early; see that "
                                      "rank's output for the cause, then restart the job"};
    case Exit::closed:
      if (cause.rank == reader) {
        return {RW_ERROR_ABORTED,
                "the communicator was closed with this operation pending; wait for all work "
                "before closing"};
      }
      return {RW_ERROR_PEER_LOST, rank +
                                      " closed its communicator while others still had calls with "
                                      "it; see why it left early, and make the same calls on "
                                      "every rank"};
    default:
      if (cause.rank == reader) {
        return {RW_ERROR_ABORTED, "the communicator was aborted; open a new one"};
      }
      return {RW_ERROR_PEER_LOST, rank +
                                      " aborted the communicator, after an error or a timeout "
                                      "there; see that rank's output for the cause, then open a "
                                      "new communicator"};
  }
}

}  // namespace rw::ucx_backend

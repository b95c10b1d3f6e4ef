#include "standin/hub/help.hpp"

#include <algorithm>

namespace rw::standin {
namespace {

using rankwise::Finding;
using rankwise::FindingKind;

bool mentions(const std::string& text, std::string_view part) {
  return text.find(part) != std::string::npos;
}

// Null if the usual help holds.
const char* help_for(const Finding& finding) {
  const bool is_transfer = std::ranges::any_of(
      finding.calls, [](const Finding::Call& call) { return call.op == "ncclSend"; });
  if (mentions(finding.message, "still open"))
    return "call ncclGroupEnd first; nothing in a group starts until then";
  if (mentions(finding.message, "may not be on its stream"))
    return "poll ncclCommGetAsyncError until it gives ncclSuccess, and then synchronize";
  if (mentions(finding.message, "cudaFreeAsync") && finding.calls.size() > 1)
    return "free the memory on the stream that uses it, or order the streams with an event";
  switch (finding.kind) {
    case FindingKind::deadlock:
      if (!mentions(finding.help, "Batch")) return nullptr;
      return finding.ranks.size() == 1
                 ? "no thread goes on to make the other side of this call; one that drives several "
                   "devices must put their calls between ncclGroupStart and ncclGroupEnd"
                 : "make every rank issue its calls in one order, across communicators too; put "
                   "sends and recvs that depend on each other, and one thread's calls for several "
                   "devices, between ncclGroupStart and ncclGroupEnd";
    case FindingKind::count_mismatch:
      return is_transfer ? nullptr
                         : "pass the same count on every rank; for unequal lengths, pad to the "
                           "longest, or use a group of ncclSend and ncclRecv";
    case FindingKind::dtype_mismatch:
      return "pass the same ncclDataType_t on every rank";
    case FindingKind::group_mismatch:
      return "give every caller the same number of ranks, and a rank of its own";
    case FindingKind::device_mismatch:
      if (mentions(finding.message, "host memory")) return "allocate the buffer with cudaMalloc";
      return "call cudaSetDevice with the rank's own device before making its communicator, its "
             "streams and events, and its buffers";
    case FindingKind::unmatched_p2p:
      return "pair every ncclSend with one ncclRecv that names the sender";
    case FindingKind::never_waited:
      return "synchronize the stream, or call ncclCommDestroy, before the process ends";
    case FindingKind::uninitialized_data:
      return "write every element before the call, with cudaMemset or cudaMemcpy";
    case FindingKind::read_before_wait:
    case FindingKind::write_in_flight:
      if (finding.calls.size() == 1) return "synchronize the stream before reusing the memory";
      return "put the calls on one stream, order their streams with an event, or synchronize the "
             "first one's stream in between";
    case FindingKind::rank_failed:
      return mentions(finding.message, "SIGSEGV")
                 ? "fix this failure first; as on a GPU, host code cannot read or write device "
                   "memory"
                 : nullptr;
    default:
      return nullptr;
  }
}

}  // namespace

void use_nccl_help(Finding& finding) {
  if (const char* help = help_for(finding)) finding.help = help;
  for (Finding::Call& call : finding.calls) {
    if (call.op.starts_with("cuda")) call.detail.clear();  // to the engine it was a broadcast
  }
  constexpr std::string_view batch = "in one batch";
  if (const std::size_t at = finding.message.find(batch); at != std::string::npos) {
    finding.message.replace(at, batch.size(), "in one group");
  }
}

}  // namespace rw::standin

#include "dispatch/signatures.hpp"

#include "analysis/digest.hpp"
#include "analysis/findings.hpp"
#include "analysis/matching.hpp"
#include "compose/share.hpp"
#include "dispatch/comm.hpp"
#include "support/wire.hpp"

namespace rw {
namespace {

Task share_texts(Round& round, int rank, const std::string& own, std::vector<std::string>& all) {
  std::vector<std::uint64_t> lengths(all.size(), own.size());
  co_await share(round, rank, lengths);
  for (std::size_t peer = 0; peer < all.size(); ++peer) {
    all[peer] = own;
    if (static_cast<int>(peer) == rank) continue;
    all[peer].resize(lengths[peer]);
    round.recv(static_cast<int>(peer), all[peer].data(), all[peer].size());
    round.send(static_cast<int>(peer), own.data(), own.size());
  }
  co_await round.run();
}

// Each direction has a channel of its own, or a send's signature could meet that of the peer's
// send.
Task swap_with_peer(Transport& transport, const rw_op& op, const void* own, std::uint64_t own_bytes,
                    void* theirs, std::uint64_t their_bytes) {
  const bool sends = op.kind == RW_OP_SEND;
  const std::uint32_t from_sender = tag_on(Channel::send_signature, op.tag);
  const std::uint32_t from_receiver = tag_on(Channel::recv_signature, op.tag);
  Round round(transport, sends ? from_receiver : from_sender);
  round.serve(op);
  round.recv(op.peer, theirs, their_bytes);
  round.use_tag(sends ? from_sender : from_receiver);
  round.send(op.peer, own, own_bytes);
  co_await round.run();
}

}  // namespace

void SignatureCheck::record_agreed(const rw_op& op) {
  if ((op.flags & RW_OP_FLAG_BOOKKEEPING) != 0) return;
  history_.record({op.name != nullptr ? op.name : op_name(op.kind), ++counted_, op.site});
}

Task SignatureCheck::explain(Round& round, const rw_op& op) {
  const auto size = static_cast<std::size_t>(comm_.size());
  Call call(op);
  call.number = counted_ + 1;
  if (!call.bookkeeping) ++counted_;
  const std::string own = encode(call, history_);
  std::vector<std::string> texts(size);
  co_await share_texts(round, comm_.rank(), own, texts);
  std::vector<Call> calls(size);
  std::vector<const Call*> by_rank(size);
  AgreedHistory first_history;
  for (std::size_t rank = 0; rank < size; ++rank) {
    WireReader reader(texts[rank]);
    reader(calls[rank]);
    if (rank == 0) reader(first_history);
    by_rank[rank] = &calls[rank];
  }
  if (const auto finding = compare_collective(comm_.group(), by_rank, first_history)) {
    throw as_failure(RW_ERROR_MISMATCH, *finding);
  }
  history_.record(call);
}

Task check_transfer(Comm& comm, const rw_op& op) {
  Transport& transport = comm.transport();
  Digest digest = digest_of(op, comm.rank());
  Digest peers;
  co_await swap_with_peer(transport, op, &digest, sizeof digest, &peers, sizeof peers);
  if (digest.merge(peers)) co_return;

  const Call call(op);
  const std::string own = encode(call);
  const std::uint64_t own_length = own.size();
  std::uint64_t length = 0;
  co_await swap_with_peer(transport, op, &own_length, sizeof own_length, &length, sizeof length);
  std::string text(length, '\0');
  co_await swap_with_peer(transport, op, own.data(), own.size(), text.data(), text.size());
  const auto theirs = WireReader(text).read<Call>();
  const auto finding = op.kind == RW_OP_SEND ? compare_transfer(comm.group(), call, theirs)
                                             : compare_transfer(comm.group(), theirs, call);
  if (finding) throw as_failure(RW_ERROR_MISMATCH, *finding);
}

}  // namespace rw

#include "analysis/digest.hpp"

#include "support/hash.hpp"

namespace rw {
namespace {

// Each part of an uneven collective is added by its sender and taken away by its receiver.
std::uint64_t balance_of(const Call& call, int rank) {
  std::uint64_t balance = 0;
  for (std::size_t to = 0; to < call.input_counts().size(); ++to) {
    balance += hash_of(rank, to, call.input_counts()[to]);
  }
  for (std::size_t from = 0; from < call.output_counts().size(); ++from) {
    balance -= hash_of(from, rank, call.output_counts()[from]);
  }
  if (call.kind == RW_OP_GATHER_V) balance += hash_of(rank, call.peer, call.count);
  if (call.kind == RW_OP_SCATTER_V) balance -= hash_of(call.peer, rank, call.count);
  return balance;
}

}  // namespace

Digest digest_of(const Call& call, int rank) {
  Digest digest;
  std::uint64_t lengths = 0;
  if (!is_uneven(call.kind)) {
    lengths = call.count;
  } else if (call.kind == RW_OP_ALL_GATHER_V || call.kind == RW_OP_REDUCE_SCATTER_V) {
    lengths = hash_of(hash_each(call.input_counts()), hash_each(call.output_counts()));
  } else {
    digest.balance = balance_of(call, rank);
  }
  digest.required =
      hash_of(lengths, call.type.dtype, call.type.size, hash_text(or_empty(call.type.name)));
  if (!is_transfer(call.kind)) {
    digest.required = hash_of(digest.required, call.kind, call.peer, call.reduce, call.bookkeeping,
                              hash_text(or_empty(call.user_name)), hash_each(call.members()));
  }
  if (!call.compared_shape().empty()) digest.shape = hash_each(call.compared_shape()) | 1;
  if (!call.label().empty()) digest.label = hash_text(call.label()) | 1;
  return digest;
}

bool digests_agree(std::span<const Digest> digests) {
  const auto merge = [](std::uint64_t& seen, std::uint64_t value) {
    if (seen == 0) seen = value;
    return value == 0 || value == seen;
  };
  Digest all;
  for (const Digest& digest : digests) {
    if (digest.required != digests.front().required) return false;
    if (!merge(all.shape, digest.shape) || !merge(all.label, digest.label)) return false;
    all.balance += digest.balance;
  }
  return all.balance == 0;
}

}  // namespace rw

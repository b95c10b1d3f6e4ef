#include "analysis/digest.hpp"

#include <cstring>
#include <span>

#include "support/hash.hpp"
#include "support/vocabulary.hpp"

namespace rw {
namespace {

// Every call pays for these, so they mix once for each eight bytes. They are never 0.
template <class Word>
std::uint64_t hash_words(const Word* words, std::uint64_t count) {
  std::uint64_t hash = ~count;
  for (const Word word : std::span(words, count)) {
    hash = scramble(hash) + static_cast<std::uint64_t>(word);
  }
  return scramble(hash) | 1;
}

std::uint64_t hash_name(const char* text) {
  std::size_t left = std::strlen(text);
  std::uint64_t hash = ~left;
  std::uint64_t word = 0;
  for (; left >= sizeof word; left -= sizeof word, text += sizeof word) {
    std::memcpy(&word, text, sizeof word);
    hash = scramble(hash) + word;
  }
  for (word = 0; left > 0; --left) word = word << 8 | static_cast<unsigned char>(*text++);
  return scramble(scramble(hash) + word) | 1;
}

// Each part of an uneven collective is added by its sender and taken away by its receiver.
std::uint64_t balance_of(const rw_op& op, int rank) {
  std::uint64_t balance = 0;
  for (std::uint64_t to = 0; op.input_counts != nullptr && to < op.part_count; ++to) {
    balance += hash_of(rank, to, op.input_counts[to]);
  }
  for (std::uint64_t from = 0; op.output_counts != nullptr && from < op.part_count; ++from) {
    balance -= hash_of(from, rank, op.output_counts[from]);
  }
  if (op.kind == RW_OP_GATHER_V) balance += hash_of(rank, op.peer, op.input.count);
  if (op.kind == RW_OP_SCATTER_V) balance -= hash_of(op.peer, rank, op.output.count);
  return balance;
}

const rw_buffer& own_part(const rw_op& op) {
  const bool is_output = op.kind == RW_OP_RECV || op.kind == RW_OP_BROADCAST || scatters(op.kind);
  return is_output ? op.output : op.input;
}

std::uint64_t packed_scalars(const rw_op& op, rw_dtype dtype) {
  const auto field = [](auto value, int shift) {
    return static_cast<std::uint64_t>(value) << shift;
  };
  if (is_transfer(op.kind)) return field(dtype, 0);
  return field(dtype, 0) | field(op.kind, 8) | field(op.reduce, 16) |
         field(op.flags & RW_OP_FLAG_BOOKKEEPING, 24) | field(op.peer, 32);
}

}  // namespace

Digest digest_of(const rw_op& op, int rank) {
  const rw_buffer& part = own_part(op);
  Digest digest;
  digest.required = packed_scalars(op, part.dtype);
  const auto require = [&](std::uint64_t value) {
    digest.required = scramble(digest.required) + value;
  };
  if (!is_uneven(op.kind)) {
    require(part.count);
  } else if (op.kind == RW_OP_ALL_GATHER_V) {
    require(hash_words(op.output_counts, op.part_count));
  } else if (op.kind == RW_OP_REDUCE_SCATTER_V) {
    require(hash_words(op.input_counts, op.part_count));
  } else {
    digest.balance = balance_of(op, rank);
  }
  if (part.dtype == RW_OPAQUE) {
    require(part.element_size);
    if (part.type_name != nullptr) require(hash_name(part.type_name));
  }
  if (op.name != nullptr && !is_transfer(op.kind)) require(hash_name(op.name));
  if (op.index_count > 0) require(hash_words(op.indices, op.index_count));
  if (part.ndim > 1) {
    const std::uint32_t free_extents = is_uneven(op.kind) ? 1 : 0;
    digest.shape = hash_words(part.shape + free_extents, part.ndim - free_extents);
  }
  if (op.label != nullptr) digest.label = hash_name(op.label);
  return digest;
}

Digest outline_of(const rw_op& op, int rank) {
  if (!is_uneven(op.kind))
    return {.required = hash_of(op.kind, op.peer, size_in_bytes(own_part(op)))};
  const Digest whole = digest_of(op, rank);
  return {.required = whole.required, .balance = whole.balance};
}

}  // namespace rw

#include "shared/staging.hpp"

#include "shared/copy.hpp"

namespace rw {
namespace {

// Ranks with a core each cut a call into about this many steps, so that their work overlaps, and
// use half of each slot. Those that share cores fill it, since a step costs a switch of process.
constexpr int usual_steps = 8;
constexpr std::uint64_t least_piece_bytes = 32 * kibibyte;
constexpr std::uint64_t least_rooted_piece_bytes = 16 * kibibyte;  // as their readers start idle

constexpr std::uint64_t most_prepared_bytes = 4 * kibibyte;

// An output this long would leave the cache before it is read, so it need not be fetched into it.
constexpr std::uint64_t least_streamed_bytes = 8 * mebibyte;

// Up to here every rank reduces all of an all_reduce, which saves a step.
std::uint64_t most_reduced_by_all(int ranks) {
  return ranks == 2 ? 32 * kibibyte : share_of(64 * kibibyte, std::max(ranks, 8));
}

}  // namespace

Staging::Staging(const Board& board, bool crowded)
    : board_(board),
      rank_(board.rank()),
      size_(board.size()),
      crowded_(crowded),
      whole_bytes_(board.slot_bytes() / (crowded ? 1 : 2)),
      cell_bytes_(share_of(whole_bytes_, size_ - 1)),
      most_reduced_by_all_(most_reduced_by_all(size_)) {}

[[gnu::flatten]] void Staging::plan(const Collective& call, std::uint64_t first_step, int divisor) {
  call_ = call;
  first_step_ = first_step;
  divisor_ = divisor;
  streams_ = call.output_bytes >= least_streamed_bytes &&
             (call.input != call.output || call.kind == RW_OP_BROADCAST);
  choose_route();
  const bool is_even = !is_uneven(call.kind);
  fits_notice_ =
      is_even && part_bytes_ <= sizeof(Notice::payload) && (route_ == Route::to_all || size_ == 2);
  const std::uint64_t longest = is_even ? part_bytes_ : longest_part();
  chunks_ = longest <= chunk_bytes_ ? 1 : divide_up(longest, chunk_bytes_);
}

void Staging::choose_route() {
  const rw_op_kind kind = call_.kind;
  const auto ranks = static_cast<std::uint64_t>(size_);
  if (scatters(kind) || is_all_to_all(kind)) {
    route_ = Route::to_each;
    part_bytes_ = kind == RW_OP_ALL_TO_ALL ? call_.output_bytes / ranks : call_.output_bytes;
    chunk_bytes_ = piece_of(part_bytes_, cell_bytes_);
    return;
  }
  part_bytes_ = kind == RW_OP_BROADCAST ? call_.output_bytes : call_.input_bytes;
  const bool shares_the_work = part_bytes_ > most_reduced_by_all_ &&
                               (kind == RW_OP_ALL_REDUCE || (kind == RW_OP_REDUCE && size_ > 2));
  route_ = shares_the_work ? Route::there_and_back : Route::to_all;
  // Shares stay in the cache for two trips, so they are cut finer.
  chunk_bytes_ = shares_the_work ? piece_of(part_bytes_ / ranks / 2, cell_bytes_) * ranks
                                 : piece_of(part_bytes_, whole_bytes_);
}

// The ranks of an uneven call do not know each other's lengths, and must cut alike.
std::uint64_t Staging::piece_of(std::uint64_t bytes, std::uint64_t most) const {
  if (crowded_) return most;
  const std::uint64_t least = is_rooted(call_.kind) ? least_rooted_piece_bytes : least_piece_bytes;
  if (is_uneven(call_.kind)) return std::min(2 * least, most);
  return std::min(std::max(share_of(bytes, usual_steps) / 4096 * 4096, least), most);
}

std::uint64_t Staging::longest_part() const {
  const auto longest = [&](const std::uint64_t* counts) {
    return counts == nullptr ? 0 : *std::max_element(counts, counts + size_) * call_.element_size;
  };
  const std::uint64_t own = call_.kind == RW_OP_ALL_TO_ALL_V ? 0 : part_bytes_;
  return std::max({own, longest(call_.input_counts), longest(call_.output_counts)});
}

std::byte* Staging::cell(int from, int to, std::uint64_t chunk) const {
  const std::uint64_t step = first_step_ + chunk;
  if (fits_notice_) return board_.notice(from, step).payload.data();
  if (route_ == Route::to_all && size_ > 2) return board_.slot(from, step);
  if (size_ == 2) to = 1 - from;
  // Two ranks trade cells each time round the slots, so that each writes the one that it read.
  if (route_ != Route::there_and_back && step / slot_count % 2 == 1) std::swap(from, to);
  return board_.slot(from, step) + static_cast<std::uint64_t>(to - (to > from)) * cell_bytes_;
}

Staging::Share Staging::share(int reducer, std::uint64_t chunk) const {
  const std::uint64_t at = chunk * chunk_bytes_;
  const std::uint64_t bytes = stretch(part_bytes_, at, chunk_bytes_);
  const std::uint64_t each = divide_up(bytes, 64 * static_cast<std::uint64_t>(size_)) * 64;
  const std::uint64_t before = std::min(bytes, each * static_cast<std::uint64_t>(reducer));
  return {at + before, stretch(bytes, before, each)};
}

bool Staging::has_output(int rank) const {
  return rank == call_.root || !only_root_writes(call_.kind);
}

// Calls `visit(rank, offset, bytes)` for what each part of a buffer has in the chunk.
template <class Visit>
void Staging::for_each_part(const std::uint64_t* counts, std::uint64_t chunk, Visit visit) const {
  const std::uint64_t at = chunk * chunk_bytes_;
  std::uint64_t offset = 0;
  for (int rank = 0; rank < size_; ++rank) {
    const std::uint64_t part = counts == nullptr ? part_bytes_ : counts[rank] * call_.element_size;
    if (at < part) visit(rank, offset + at, std::min(part - at, chunk_bytes_));
    offset += part;
  }
}

// For lines that another core read last, `memcpy` is the faster: it writes them without a fetch.
void Staging::write_cell(std::byte* cell, const std::byte* from, std::uint64_t bytes) const {
  const bool was_read_here = !is_rooted(call_.kind) && (route_ != Route::to_all || size_ == 2);
  if (was_read_here || bytes <= most_prepared_bytes) return copy_shared(cell, from, bytes);
  std::memcpy(cell, from, bytes);
}

[[gnu::flatten]] void Staging::stage(std::uint64_t chunk) const {
  if (only_root_reads(call_.kind) && rank_ != call_.root) return;
  if (route_ == Route::to_all) {
    const std::uint64_t at = chunk * chunk_bytes_;
    if (at >= part_bytes_ || (only_root_writes(call_.kind) && rank_ == call_.root)) return;
    write_cell(cell(rank_, rank_, chunk), call_.input + at, stretch(part_bytes_, at, chunk_bytes_));
  } else if (route_ == Route::to_each) {
    for_each_part(call_.input_counts, chunk, [&](int to, std::uint64_t at, std::uint64_t bytes) {
      if (to != rank_) write_cell(cell(rank_, to, chunk), call_.input + at, bytes);
    });
  } else {
    for (int to = 0; to < size_; ++to) {
      if (to == rank_) continue;
      const Share theirs = share(to, chunk);
      copy_shared(cell(rank_, to, chunk), call_.input + theirs.offset, theirs.bytes);
    }
  }
}

void Staging::prepare_next_call() const {
  if (fits_notice_ || size_ > 2 || part_bytes_ > most_prepared_bytes) return;
  const std::byte* next = cell(rank_, 1 - rank_, 1);
  for (std::uint64_t at = 0; at < part_bytes_; at += 64) prefetch_to_write(next + at);
}

[[gnu::flatten]] void Staging::take(std::uint64_t chunk) const {
  if (route_ == Route::there_and_back) return reduce_share(chunk);
  if (!has_output(rank_)) return;
  if (!reduces(call_.kind)) return take_moved(chunk);
  const std::uint64_t at = chunk * chunk_bytes_;
  if (route_ == Route::to_all) {
    return reduce_into(call_.output + at, call_.input + at, stretch(part_bytes_, at, chunk_bytes_),
                       chunk);
  }
  for_each_part(call_.input_counts, chunk, [&](int to, std::uint64_t offset, std::uint64_t bytes) {
    if (to == rank_) reduce_into(call_.output + at, call_.input + offset, bytes, chunk);
  });
}

void Staging::write_output(std::uint64_t offset, const std::byte* from, std::uint64_t bytes) const {
  if (streams_ && bytes >= 64) return stream_lines(call_.output + offset, from, bytes);
  copy_shared(call_.output + offset, from, bytes);
}

void Staging::take_moved(std::uint64_t chunk) const {
  const std::uint64_t at = chunk * chunk_bytes_;
  // This rank's own part goes straight from its input.
  Share own{at, stretch(part_bytes_, at, chunk_bytes_)};
  if (route_ == Route::to_each) {
    own.bytes = 0;
    for_each_part(call_.input_counts, chunk,
                  [&](int to, std::uint64_t offset, std::uint64_t bytes) {
                    if (to == rank_) own = {offset, bytes};
                  });
  }
  const auto deliver = [&](int from, std::uint64_t offset, std::uint64_t bytes) {
    if (bytes == 0) return;
    if (from != rank_) return write_output(offset, cell(from, rank_, chunk), bytes);
    if (call_.output + offset == call_.input + own.offset) return;
    write_output(offset, call_.input + own.offset, std::min(bytes, own.bytes));
  };
  if (only_root_reads(call_.kind)) {
    deliver(call_.root, at, stretch(part_bytes_, at, chunk_bytes_));
  } else {
    for_each_part(call_.output_counts, chunk, deliver);
  }
}

void Staging::reduce_into(std::byte* out, const std::byte* own, std::uint64_t bytes,
                          std::uint64_t chunk) const {
  if (bytes == 0) return;
  call_.fold(out, bytes, size_, [&](int from) -> const std::byte* {
    return from == rank_ ? own : cell(from, rank_, chunk);
  });
  if (divisor_ != 1) divide(call_.dtype, out, call_.elements_in(bytes), divisor_);
}

// The result replaces the operand of each rank that wants it.
void Staging::reduce_share(std::uint64_t chunk) const {
  const Share own = share(rank_, chunk);
  const int first = call_.kind == RW_OP_REDUCE ? call_.root : (rank_ + 1) % size_;
  std::byte* result = first == rank_ ? call_.output + own.offset : cell(first, rank_, chunk);
  reduce_into(result, call_.input + own.offset, own.bytes, chunk);
  if (call_.kind == RW_OP_REDUCE) return;
  for (int to = 0; to < size_; ++to) {
    if (to == first) continue;
    if (to == rank_) {
      write_output(own.offset, result, own.bytes);
    } else {
      copy_shared(cell(to, rank_, chunk), result, own.bytes);
    }
  }
}

void Staging::collect(std::uint64_t chunk) const {
  if (!has_output(rank_)) return;
  for (int reducer = 0; reducer < size_; ++reducer) {
    if (reducer == rank_) continue;
    const Share theirs = share(reducer, chunk);
    write_output(theirs.offset, cell(rank_, reducer, chunk), theirs.bytes);
  }
}

}  // namespace rw

#include "watchdog/ledger.hpp"

#include <algorithm>

namespace rw::watchdog {
namespace {

constexpr int fan_out = 32;
constexpr std::size_t most_turns = 1 << 14;
constexpr std::size_t most_shapes = 1024;

// A finding shows the calls on which all agreed.
constexpr std::uint64_t earlier_calls = 8;

Digest digest_of(const Call& call, int rank) {
  const auto first_of = [](auto list) { return list.empty() ? nullptr : list.data(); };
  const std::string label(call.label());
  rw_op op{};
  op.kind = call.kind;
  op.input.count = call.count;
  op.input.shape = call.shape().data();
  op.input.ndim = static_cast<std::uint32_t>(call.shape().size());
  op.input.dtype = call.type.dtype;
  op.input.element_size = call.type.size;
  op.input.type_name = call.type.name;
  op.output = op.input;
  op.input_counts = first_of(call.input_counts());
  op.output_counts = first_of(call.output_counts());
  op.part_count = std::max(call.input_counts().size(), call.output_counts().size());
  op.indices = call.members().data();
  op.index_count = call.members().size();
  op.peer = call.peer;
  op.reduce = call.reduce;
  op.flags = call.bookkeeping ? RW_OP_FLAG_BOOKKEEPING : 0;
  op.label = label.empty() ? nullptr : label.c_str();
  op.name = call.user_name;
  return rw::digest_of(op, rank);
}

}  // namespace

Ledger::Ledger(Lane lane, int rank, int size)
    : lane_(lane), rank_(rank), ranks_(lane.sender < 0 ? size : 2), ends_{{rank, 0}} {
  if (lane.sender < 0) {
    if (rank > 0) parent_ = (rank - 1) / fan_out;
    const std::int64_t first = std::int64_t{rank} * fan_out + 1;
    for (auto child = first; child < std::min<std::int64_t>(first + fan_out, size); ++child) {
      ends_[static_cast<int>(child)] = 0;
    }
  } else if (rank == lane.receiver) {
    ends_[lane.sender] = 0;
  } else {
    parent_ = lane.receiver;
  }
}

void Ledger::note(const record::Event& event) {
  if (event.sequence < ends_[rank_]) return;
  if (calls_.size() == most_turns) calls_.pop_front();
  calls_.push_back(event);
  add(rank_, event.sequence, event.abridged ? Tally{} : Tally{digest_of(event.call, rank_), 1});
}

void Ledger::skip_to(std::uint64_t sequence) {
  if (sequence > 0) add(rank_, sequence - 1, {});
}

void Ledger::hear(const Tallies& run) {
  if (run.from == rank_ || !ends_.contains(run.from)) return;
  for (std::uint64_t sequence = run.first; const Tally& tally : run.tallies) {
    add(run.from, sequence++, tally);
  }
}

void Ledger::hear(const Receipt& receipt) { compared_ = std::max(compared_, receipt.end); }

void Ledger::add(int from, std::uint64_t sequence, const Tally& tally) {
  if (sequence < ends_[from] || sequence + 1 == 0) return;
  ends_[from] = sequence + 1;
  if (sequence < first_) return;
  if (sequence - first_ >= most_turns) {
    const std::uint64_t dropped = sequence - first_ - most_turns + 1;
    const auto held =
        static_cast<std::ptrdiff_t>(std::min<std::uint64_t>(dropped, tallies_.size()));
    tallies_.erase(tallies_.begin(), tallies_.begin() + held);
    first_ += dropped;
  }
  if (sequence - first_ >= tallies_.size()) tallies_.resize(sequence - first_ + 1);
  Tally& merged = tallies_[sequence - first_];
  if (tally.ranks <= 0 || tally.ranks > ranks_ - merged.ranks) return;
  if (merged.ranks == 0) {
    merged = tally;
    return;
  }
  Digest digest = tally.digest;
  const std::uint64_t shape = std::exchange(digest.shape, 0);
  merged.ranks += tally.ranks;
  std::optional<std::uint64_t> conflict;
  if (!merged.digest.merge(digest) || (merged.ranks == ranks_ && !merged.digest.is_balanced())) {
    conflict = 0;
  } else if (merged.digest.shape == 0) {
    merged.digest.shape = shape;
  } else if (shape != 0 && shape != merged.digest.shape) {
    const std::uint64_t pair = shape ^ merged.digest.shape;
    if (!matching_shapes_.contains(pair)) conflict = pair;
  }
  if (conflict && conflicts_.size() < most_turns) conflicts_.try_emplace(sequence, *conflict);
}

std::uint64_t Ledger::common_end() const {
  return std::ranges::min_element(ends_, {}, [](const auto& end) { return end.second; })->second;
}

void Ledger::advance(std::vector<Tallies>& up, std::vector<Receipt>& down) {
  const std::uint64_t end =
      conflicts_.empty() ? common_end() : std::min(common_end(), conflicts_.begin()->first);
  if (end > first_) {
    const auto ready = tallies_.begin() + static_cast<std::ptrdiff_t>(end - first_);
    if (parent_ >= 0) up.push_back({lane_, rank_, parent_, first_, {tallies_.begin(), ready}});
    tallies_.erase(tallies_.begin(), ready);
    first_ = end;
    if (parent_ < 0) compared_ = end;
  }
  if (std::exchange(receipted_, compared_) == compared_) return;
  for (const auto& [member, ignored] : ends_) {
    if (member != rank_) down.push_back({lane_, member, compared_});
  }
  while (!calls_.empty() && calls_.front().sequence + earlier_calls < compared_) calls_.pop_front();
}

std::optional<Ledger::Suspicion> Ledger::suspicion() const {
  if (conflicts_.empty()) return std::nullopt;
  const std::uint64_t sequence = conflicts_.begin()->first;
  return Suspicion{sequence, common_end() > sequence};
}

void Ledger::acquit(std::uint64_t sequence) {
  const auto acquitted = conflicts_.extract(sequence);
  if (!acquitted || acquitted.mapped() == 0) return;
  if (matching_shapes_.size() == most_shapes) matching_shapes_.clear();
  matching_shapes_.insert(acquitted.mapped());
  std::erase_if(conflicts_, [&](const auto& other) { return other.second == acquitted.mapped(); });
}

std::vector<record::Event> Ledger::calls_up_to(std::uint64_t sequence) const {
  std::vector<record::Event> calls;
  for (const record::Event& call : calls_) {
    if (call.sequence <= sequence && call.sequence + earlier_calls >= sequence)
      calls.push_back(call);
  }
  return calls;
}

}  // namespace rw::watchdog

#include "compose/envelope.hpp"

#include "compose/doubling.hpp"

namespace rw {

// Unless the data can be reduced on the way, each rank writes its input at a place of its own among
// zeros, and merging is a bitwise or.
void Envelope::pack(const Collective& call, const Digest* digest) {
  const auto ranks = static_cast<std::uint64_t>(size_);
  const bool has_one_source = only_root_reads(call.kind);
  call_ = &call;
  reduces_on_the_way_ = reduces(call.kind) && !call.in_rank_order;
  std::uint64_t needed = reduces_on_the_way_ ? call.input_bytes : call.input_bytes * ranks;
  if (has_one_source) needed = call.output_bytes * (scatters(call.kind) ? ranks : 1);
  carries_data_ = needed <= capacity && size_ > 1 && !is_uneven(call.kind);

  data_bytes_ = carries_data_ ? needed : 0;
  message_bytes_ = offsetof(Contents, data) + (digest != nullptr ? capacity : data_bytes_);
  own_.digest = digest != nullptr ? *digest : Digest();
  own_.conflict = 0;
  if (!carries_data_) return;
  std::memset(own_.data.data(), 0, data_bytes_);
  const bool shares_place = reduces_on_the_way_ || has_one_source;
  const std::uint64_t offset = shares_place ? 0 : call.input_bytes * static_cast<unsigned>(rank_);
  place(own_.data.data() + offset, call.input, call.input_bytes);
}

void Envelope::merge(Contents& out, const Contents& lower, const Contents& higher) const {
  Digest digest = lower.digest;
  const bool agree = digest.merge(higher.digest) && lower.conflict == 0 && higher.conflict == 0;
  out.digest = digest;
  out.conflict = agree ? 0 : 1;
  if (!agree || data_bytes_ == 0) return;
  if (reduces_on_the_way_) {
    call_->combine(out.data.data(), lower.data.data(), higher.data.data(), data_bytes_);
  } else {
    reduce(RW_UINT8, RW_OR, out.data.data(), lower.data.data(), higher.data.data(), data_bytes_);
  }
}

Task Envelope::exchange(const Team& team) {
  return recursive_doubling(team, bytes_of(own_), bytes_of(own_), bytes_of(arrived_),
                            message_bytes_,
                            [this](std::byte*, const std::byte* lower, const std::byte*) {
                              const bool is_lower = lower == bytes_of(own_);
                              merge(own_, is_lower ? own_ : arrived_, is_lower ? arrived_ : own_);
                            });
}

Task Envelope::exchange(const Levels& levels) {
  const std::size_t count = levels.hosts.neighbours.size();
  if (levels.leads) neighbours_.resize(count * sizeof(Contents));
  Collective step{.kind = RW_OP_GATHER,
                  .input = bytes_of(own_),
                  .output = neighbours_.data(),
                  .input_bytes = message_bytes_};
  co_await levels.host.run(step);
  if (levels.leads) {
    for (std::size_t neighbour = 1; neighbour < count; ++neighbour) {
      std::memcpy(bytes_of(arrived_), &neighbours_[neighbour * message_bytes_], message_bytes_);
      merge(own_, own_, arrived_);
    }
    co_await exchange(levels.leaders);
  }
  step = step.as(RW_OP_BROADCAST, bytes_of(own_), bytes_of(own_), message_bytes_);
  co_await levels.host.run(step);
}

void Envelope::unpack() const {
  const Collective& call = *call_;
  const std::uint64_t bytes = call.output_bytes;
  if (bytes == 0) return;
  const auto rank = static_cast<std::uint64_t>(rank_);
  const std::byte* data = own_.data.data() + (scatters(call.kind) ? rank * bytes : 0);
  const auto input_of = [&](int from) {
    return data + static_cast<unsigned>(from) * call.input_bytes;
  };
  if (call.kind == RW_OP_ALL_TO_ALL) {
    const std::uint64_t part = bytes / static_cast<unsigned>(size_);
    for (int from = 0; from < size_; ++from) {
      place(call.output + static_cast<unsigned>(from) * part, input_of(from) + rank * part, part);
    }
  } else if (reduces(call.kind) && !reduces_on_the_way_) {
    call.fold(call.output, bytes, size_, input_of);
  } else {
    place(call.output, data, bytes);
  }
}

}  // namespace rw

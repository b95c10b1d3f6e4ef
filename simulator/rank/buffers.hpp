#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "engine/messages.hpp"
#include "rank/marks.hpp"
#include "rankwise/plugin.h"

namespace rw::sim {

/// An operation whose buffers the program must leave alone.
struct InFlight {
  std::uint64_t ticket;
  const rw_op* op;
  rw_request* request;
  MemberId member;
  int world_rank;
  std::uint32_t pattern;  // in what it writes
  Footprint memory;
  SharedPayload input;
  SharedPayload before;  // what its output held, if `input` does not, in case not all of it arrives
  /// Of its memory, once another operation has written there. Until then that must hold `pattern`
  /// and `input`.
  std::optional<std::uint64_t> checksum{};
  bool is_on_heap = false;  // in blocks that the heap's tracker knows
  bool watched = true;      // false once the memory is freed, or a later operation writes all of it
  bool changed = false;
  bool freed = false;
};

/// Null if nothing was found, as is nearly always so.
using MaybeFinding = std::unique_ptr<Finding>;

inline Range range_of(const rw_buffer& buffer) {
  return Range::of(buffer.data, size_in_bytes(buffer));
}

inline Footprint footprint_of(const rw_op& op) {
  const Range input = range_of(op.input);
  const Range output = range_of(op.output);
  if (reduces(op.kind) || is_all_to_all(op.kind)) return {input, output, {output, {}}};
  return {input, output, output.without(input)};
}

/// A process's memory as the simulator sees it. The engine works on copies; this takes them, marks
/// outputs as pending, and fills them in at the wait, so that a race shows on every run.
class Buffers {
 public:
  Buffers(std::uint32_t salt, HeapView* heap) : marks_(salt, heap) {}

  /// For the library's arrays from now on.
  void use_filling(const Filling& filling) {
    if (filling.is_set()) refill_ = std::make_unique<Refill>(Refill{filling, {}});
  }
  /// Those that have been used since the last call, if the filling lists them.
  std::vector<Allocator> take_new_allocators() {
    return refill_ ? refill_->allocators.take_new() : std::vector<Allocator>();
  }

  void allocated(Range range, int rank, rw_site site);
  void freeing(Range range);

  /// Copies the submission's input. Finds values in it that were read from an output before its
  /// wait.
  MaybeFinding read_input(Submission& submission, const rw_op& op, int world_rank);

  /// Why a buffer cannot be right, if it runs past the end of an array of the library.
  [[nodiscard]] std::optional<std::string> overrun(const rw_op& op) const {
    return marks_.has_allocations() ? find_overrun(op) : std::nullopt;
  }

  /// Takes the buffers over, and gives the submission its ticket.
  void launch(Submission& submission, const rw_op& op, rw_request* request, int world_rank);

  /// Writes the output. Null if the operation is no longer in flight. An empty `finding` is set
  /// if its buffers were changed meanwhile.
  rw_request* land(const Delivery& delivery, MaybeFinding& finding);

  /// Forgets the operations of a member, or of all, without touching their memory.
  std::vector<rw_request*> drop(std::optional<MemberId> member);

  /// A finding if the copy uses memory that is in flight.
  [[nodiscard]] MaybeFinding check_copy(Range to, Range from, rw_site site) const;

  /// Start to load what landing the oldest operation will use, and then what the next will reuse.
  void prefetch_records() const;
  void prefetch_payload() const;

 private:
  struct Refill {
    Filling filling;
    AllocatorList allocators;
  };

  [[nodiscard]] std::optional<std::string> find_overrun(const rw_op& op) const;
  MaybeFinding find_marks(Payload& copy, const Submission& submission, const rw_op& op,
                          int world_rank) const;
  void cover_others(const Footprint& memory, std::uint32_t pattern);
  [[nodiscard]] bool lands_plainly(const InFlight& flight, const Payload* output) const;
  void land_with_care(InFlight& flight, const Payload* output);
  template <class Change>
  void change_around_others(Range range, Change change);
  [[nodiscard]] bool was_freed(const InFlight& flight) const;
  void write_output(const InFlight& flight, const Payload* output);

  SmallVector<InFlight> in_flight_;
  std::uint64_t tickets_ = 0;
  std::shared_ptr<Payload> spare_;  // the latest small copy, to use again once no one else has it
  MarkTable marks_;
  std::unique_ptr<Refill> refill_;  // null for the usual marks
};

}  // namespace rw::sim

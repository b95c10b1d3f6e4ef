#include "rank/buffers.hpp"

#include <atomic>

#include "analysis/findings.hpp"
#include "platform/mapped.hpp"
#include "rank/scan.hpp"
#include "rank/sweeps.hpp"
#include "support/prefetch.hpp"

namespace rw::sim {
namespace {

constexpr std::size_t most_spare_bytes = 4096;

[[gnu::noinline]] std::shared_ptr<Payload> copy_of(Range range) {
  auto copy = make_payload();
  copy->bytes.append(range.data(), range.data() + range.size());
  return copy;
}

// One of `bytes` unwritten bytes and no marks.
std::shared_ptr<Payload> blank_payload(std::shared_ptr<Payload>& spare, std::size_t bytes) {
  const bool is_small = bytes <= most_spare_bytes;
  const bool reuses = is_small && spare.use_count() == 1 && spare->marks.empty();
  // Orders this after whatever another thread did with it before letting go.
  std::atomic_thread_fence(std::memory_order_acquire);
  if (is_small && !reuses) spare = make_payload();
  std::shared_ptr<Payload> payload = is_small ? spare : make_payload();
  payload->bytes.resize(bytes);
  return payload;
}

std::uint64_t checksum_of(const Footprint& memory) {
  if (memory.output.covers(memory.input)) return checksum(memory.output);
  return checksum(memory.input) +
         (memory.input.covers(memory.output) ? 0 : 3 * checksum(memory.output));
}

// As far as the operation does not write it.
bool has_kept_input(const InFlight& flight) {
  const Footprint& memory = flight.memory;
  if (memory.written[0].covers(memory.input)) return true;
  const auto holds_input = [&](Range part) {
    return part.empty() ||
           std::memcmp(part.data(), &flight.input->bytes[part.begin - memory.input.begin],
                       part.size()) == 0;
  };
  // Where there is a second written part, neither overlaps the input.
  const auto [head, tail] = memory.input.without(memory.written[0]);
  return holds_input(head) && holds_input(tail);
}

bool is_as_launched(const InFlight& flight) {
  return has_kept_input(flight) && is_filled(flight.memory.written[0], flight.pattern) &&
         is_filled(flight.memory.written[1], flight.pattern);
}

void look_for_change(InFlight& flight) {
  if (!flight.watched || flight.changed) return;
  flight.changed =
      flight.checksum ? checksum_of(flight.memory) != *flight.checksum : !is_as_launched(flight);
}

MaybeFinding race(FindingKind kind, std::string message, std::vector<Finding::Call> rows) {
  auto finding = std::make_unique<Finding>(make_finding(kind, std::move(message), std::move(rows)));
  finding->notes.emplace_back("on a real backend the result would depend on timing");
  return finding;
}

[[gnu::cold, gnu::noinline]] MaybeFinding disturbed(const InFlight& flight) {
  const Call call(*flight.op);
  return race(FindingKind::write_in_flight,
              fmt::format("a buffer of {} was {} between the call and its wait", call.name(),
                          flight.freed ? "freed" : "changed"),
              {row(flight.world_rank, call)});
}

[[gnu::cold]] MaybeFinding read_too_soon(const Call& call, int world_rank, const Blame& blame) {
  return race(FindingKind::read_before_wait,
              fmt::format("{} is given values that were read from the output of {} before its wait",
                          call.name(), blame.pending_call),
              {row(world_rank, call),
               row(blame.rank, blame.pending_call, blame.site, "was still pending")});
}

}  // namespace

void Buffers::allocated(Range range, int rank, rw_site site) {
  if (range.empty()) return;
  const Stamp stamp = marks_.stamp_for({nullptr, site, rank});
  if (!refill_ || !refill_->allocators.fill(range, refill_->filling, site)) {
    fill(range, unwritten_tag | stamp);
  }
  marks_.track(range, stamp);
}

void Buffers::freeing(Range range) {
  marks_.forget(range);
  for (InFlight& flight : in_flight_) {
    if (!flight.memory.uses(range)) continue;
    flight.watched = false;
    flight.freed = true;
  }
}

std::optional<std::string> Buffers::find_overrun(const rw_op& op) const {
  for (const rw_buffer* buffer : {&op.input, &op.output}) {
    const Range range = range_of(*buffer);
    const auto allocation = range.empty() ? std::nullopt : marks_.allocation_at(range.begin);
    if (!allocation || allocation->covers(range)) continue;
    return fmt::format("the {} runs {} past the end of its array; check its count and type",
                       buffer == &op.input ? "input" : "output",
                       counted(range.end - allocation->end, "byte"));
  }
  return std::nullopt;
}

MaybeFinding Buffers::read_input(Submission& submission, const rw_op& op, int world_rank) {
  const Range input = submission.memory.input;
  if (input.empty()) return nullptr;
  MaybeFinding finding;
  std::shared_ptr<Payload> copy = blank_payload(spare_, input.size());
  if (copy_and_suspect(copy->bytes.data(), input, op.input.dtype)) {
    finding = find_marks(*copy, submission, op, world_rank);
  }
  if (UseTracker* tracker = marks_.use_tracker()) {
    // The scan then only finds what code that the tracker cannot watch has copied.
    std::vector<Mark> exact = tracker->marks_in(input);
    for (Mark& mark : exact) mark.rank = mark.rank < 0 ? world_rank : mark.rank;
    if (!exact.empty()) copy->marks = std::move(exact);
  }
  submission.input = std::move(copy);
  return finding;
}

[[gnu::noinline]] MaybeFinding Buffers::find_marks(Payload& copy, const Submission& submission,
                                                   const rw_op& op, int world_rank) const {
  const Range input = submission.memory.input;
  MaybeFinding finding;
  for (const Sighting& seen :
       scan(input, op.input.dtype, op.input.element_size, reduces(op.kind), marks_)) {
    Blame blame = marks_.blame(seen.stamp);
    if (blame.rank < 0) blame.rank = world_rank;
    if (blame.pending_call == nullptr) {
      copy.marks.push_back(
          {seen.range.begin - input.begin, seen.range.size(), blame.rank, blame.site});
      continue;
    }
    // A pending output itself is the engine's to judge, which knows what is ordered after what.
    const auto is_its_output = [&](const InFlight& flight) {
      return flight.memory.writes(seen.range);
    };
    if (finding || std::any_of(in_flight_.begin(), in_flight_.end(), is_its_output)) continue;
    finding = read_too_soon(submission.call, world_rank, blame);
  }
  return finding;
}

// The simulator's own writes must not look like the program's.
template <class Change>
void Buffers::change_around_others(Range range, Change change) {
  const auto is_affected = [&](const InFlight& other) {
    return other.watched && other.memory.uses(range);
  };
  for (InFlight& other : in_flight_) {
    if (is_affected(other)) look_for_change(other);
  }
  change();
  for (InFlight& other : in_flight_) {
    if (is_affected(other)) other.checksum = checksum_of(other.memory);
  }
}

// Marks an output as pending where operations in flight may be using the same memory.
[[gnu::noinline]] void Buffers::cover_others(const Footprint& memory, std::uint32_t pattern) {
  change_around_others(memory.output, [&] {
    for (const Range written : memory.written) fill(written, pattern);
    for (InFlight& other : in_flight_) {
      other.watched = other.watched && !(memory.writes_all_of(other.memory.input) &&
                                         memory.writes_all_of(other.memory.output));
    }
  });
}

[[gnu::flatten]] void Buffers::launch(Submission& submission, const rw_op& op, rw_request* request,
                                      int world_rank) {
  const Footprint& memory = submission.memory;
  SharedPayload before;
  std::uint32_t pattern = 0;
  if (memory.writes_anything()) {
    if (!memory.input.covers(memory.output)) before = copy_of(memory.output);
    pattern = (op.output.dtype == RW_FLOAT64 ? pending_float64_tag : pending_tag) |
              marks_.stamp_for({submission.call.name(), op.site, world_rank});
    if (in_flight_.empty()) {
      for (const Range& written : memory.written) fill(written, pattern);
    } else {
      cover_others(memory, pattern);
    }
  }
  submission.ticket = ++tickets_;
  in_flight_.emplace_back(submission.ticket, &op, request, submission.member, world_rank, pattern,
                          memory, submission.input, std::move(before));
  in_flight_.back().is_on_heap =
      marks_.is_on_heap(memory.input) && marks_.is_on_heap(memory.output);
}

// The program's own memory, of whose end nothing tells. Touching it could crash the rank.
bool Buffers::was_freed(const InFlight& flight) const {
  constexpr std::size_t least_unmapped = std::size_t{64} * 1024;  // allocators keep smaller blocks
  const auto is_gone = [&](Range range) {
    if (flight.is_on_heap) return !marks_.is_on_heap(range);
    return range.size() >= least_unmapped && !is_mapped(range.data(), range.size());
  };
  return is_gone(flight.memory.input) || is_gone(flight.memory.output);
}

void Buffers::write_output(const InFlight& flight, const Payload* output) {
  const Footprint& memory = flight.memory;
  const auto copy_in = [](Range to, Range source_range, const Payload& source) {
    std::memcpy(to.data(), &source.bytes[to.begin - source_range.begin], to.size());
  };
  const Range arrived =
      Range::of(memory.output.data(), output == nullptr ? 0 : output->bytes.size());
  for (const Range written : memory.written) {
    if (written.empty()) continue;
    if (!arrived.covers(written)) {
      copy_in(written, flight.before ? memory.output : memory.input,
              flight.before ? *flight.before : *flight.input);
    }
    const Range landed = written & arrived;
    if (landed.empty()) continue;
    copy_in(landed, arrived, *output);
    if (UseTracker* tracker = marks_.use_tracker()) {
      tracker->received(landed, output->marks_in(landed.begin - arrived.begin, landed.size()),
                        *flight.op);
      continue;
    }
    for (const Mark& mark : output->marks) {
      fill(written & Range::of(arrived.data() + mark.offset, mark.length),
           unwritten_tag | marks_.stamp_for({nullptr, mark.allocation, mark.rank}));
    }
  }
  for (const InFlight& later : in_flight_) {
    if (!later.watched) continue;
    for (const Range written : later.memory.written) fill(written & memory.output, later.pattern);
  }
}

// Whether all of the output has come, with no marks, to memory that nothing else has had a part in.
bool Buffers::lands_plainly(const InFlight& flight, const Payload* output) const {
  const Footprint& memory = flight.memory;
  return in_flight_.size() == 1 && flight.watched && !flight.changed && !flight.checksum &&
         output != nullptr && output->marks.empty() &&
         output->bytes.size() == memory.output.size() &&
         memory.written[0].size() == memory.output.size() && marks_.use_tracker() == nullptr;
}

[[gnu::noinline]] void Buffers::land_with_care(InFlight& flight, const Payload* output) {
  look_for_change(flight);
  if (std::exchange(flight.watched, false) && flight.memory.writes_anything()) {
    change_around_others(flight.memory.output, [&] { write_output(flight, output); });
  }
}

[[gnu::flatten]] rw_request* Buffers::land(const Delivery& delivery, MaybeFinding& finding) {
  InFlight* const flight = std::ranges::find(in_flight_, delivery.ticket, &InFlight::ticket);
  if (flight == in_flight_.end()) return nullptr;
  if (flight->watched && was_freed(*flight)) {
    flight->watched = false;
    flight->freed = true;
  }
  const Payload* output = delivery.output.get();
  if (lands_plainly(*flight, output)) {
    const bool was_pending =
        replace_fill(flight->memory.output, flight->pattern, output->bytes.data());
    flight->changed = !was_pending || !has_kept_input(*flight);
  } else {
    land_with_care(*flight, output);
  }
  if ((flight->changed || flight->freed) && !finding) finding = disturbed(*flight);
  rw_request* const request = flight->request;
  in_flight_.erase(flight);
  return request;
}

void Buffers::prefetch_records() const {
  if (in_flight_.empty()) return;
  const InFlight& oldest = in_flight_.front();
  // The core keeps its record of the call around the descriptor.
  constexpr std::size_t margin = 64;
  const Range record = Range::of(oldest.op, sizeof(rw_op));
  prefetch(reinterpret_cast<const void*>(record.begin - margin), record.size() + 2 * margin);
  prefetch(oldest.input.get());
}

void Buffers::prefetch_payload() const {
  if (in_flight_.empty() || !in_flight_.front().input) return;
  const auto& bytes = in_flight_.front().input->bytes;
  prefetch(bytes.data(), std::min<std::size_t>(bytes.size(), 2048));
}

std::vector<rw_request*> Buffers::drop(std::optional<MemberId> member) {
  std::vector<rw_request*> requests;
  in_flight_.erase_if([&](const InFlight& flight) {
    if (member && (flight.member.group != member->group || flight.member.rank != member->rank))
      return false;
    requests.push_back(flight.request);
    return true;
  });
  return requests;
}

MaybeFinding Buffers::check_copy(Range to, Range from, rw_site site) const {
  for (const InFlight& flight : in_flight_) {
    const bool reads = flight.memory.writes(from);
    if (flight.freed || (!reads && !flight.memory.uses(to))) continue;
    const Call call(*flight.op);
    return race(reads ? FindingKind::read_before_wait : FindingKind::write_in_flight,
                fmt::format("a copy {} of {} before its wait",
                            reads ? "reads the output" : "overwrites a buffer", call.name()),
                {row(flight.world_rank, "copy", site), row(flight.world_rank, call)});
  }
  return nullptr;
}

}  // namespace rw::sim

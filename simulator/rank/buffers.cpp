#include "rank/buffers.hpp"

#include "analysis/findings.hpp"
#include "rank/scan.hpp"

namespace rw::sim {
namespace {

Range range_of(const rw_buffer& buffer) { return Range::of(buffer.data, size_in_bytes(buffer)); }

Footprint footprint_of(const rw_op& op) {
  Footprint memory{range_of(op.input), range_of(op.output), {}};
  const Range kept =
      reduces(op.kind) || is_all_to_all(op.kind) ? Range{} : memory.input & memory.output;
  memory.written[0] = memory.output;
  if (!kept.empty())
    memory.written = {{{memory.output.begin, kept.begin}, {kept.end, memory.output.end}}};
  return memory;
}

std::shared_ptr<Payload> copy_of(Range range) {
  auto copy = std::make_shared<Payload>();
  copy->bytes.assign(range.data(), range.data() + range.size());
  return copy;
}

std::uint64_t checksum_of(const Footprint& memory) {
  if (memory.output.covers(memory.input)) return checksum(memory.output);
  return checksum(memory.input) +
         (memory.input.covers(memory.output) ? 0 : 3 * checksum(memory.output));
}

void look_for_change(InFlight& flight) {
  if (flight.watched && checksum_of(flight.memory) != flight.checksum) flight.changed = true;
}

Finding race(FindingKind kind, std::string message, std::vector<Finding::Call> rows) {
  Finding finding = make_finding(kind, std::move(message), std::move(rows));
  finding.notes.emplace_back("on a real backend the result would depend on timing");
  return finding;
}

}  // namespace

void Buffers::allocated(Range range, int rank, rw_site site) {
  if (range.empty()) return;
  const Stamp stamp = marks_.stamp_for({nullptr, site, rank});
  fill(range, unwritten_tag | stamp);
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

std::optional<std::string> Buffers::overrun(const rw_op& op) const {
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

Submission Buffers::describe(const rw_op& op, int world_rank,
                             std::optional<Finding>& finding) const {
  Submission submission{
      {},     0, op.batch, reinterpret_cast<std::uintptr_t>(op.stream), Call(op), footprint_of(op),
      nullptr};
  const Range input = submission.memory.input;
  if (input.empty()) return submission;
  std::shared_ptr<Payload> copy = copy_of(input);
  for (const Sighting& seen :
       scan(input, op.input.dtype, op.input.element_size, reduces(op.kind), marks_)) {
    const Blame blame = marks_.blame(seen.stamp);
    const int rank = blame.rank < 0 ? world_rank : blame.rank;
    if (blame.pending_call == nullptr) {
      copy->marks.push_back({seen.range.begin - input.begin, seen.range.size(), rank, blame.site});
      continue;
    }
    // A pending output itself is the engine's to judge, which knows what is ordered after what.
    const auto is_its_output = [&](const InFlight& flight) {
      return flight.memory.writes(seen.range);
    };
    if (finding || std::any_of(in_flight_.begin(), in_flight_.end(), is_its_output)) continue;
    finding =
        race(FindingKind::read_before_wait,
             fmt::format("{} is given values that were read from the output of {} before its wait",
                         submission.call.name(), blame.pending_call),
             {row(world_rank, submission.call),
              row(rank, blame.pending_call, blame.site, "was still pending")});
  }
  if (UseTracker* tracker = marks_.use_tracker()) {
    // The scan then only finds what code that the tracker cannot watch has copied.
    std::vector<Mark> exact = tracker->marks_in(input);
    for (Mark& mark : exact) mark.rank = mark.rank < 0 ? world_rank : mark.rank;
    if (!exact.empty()) copy->marks = std::move(exact);
  }
  submission.input = std::move(copy);
  return submission;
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

void Buffers::launch(Submission& submission, const rw_op& op, rw_request* request, int world_rank) {
  submission.ticket = ++tickets_;
  InFlight flight;
  flight.ticket = submission.ticket;
  flight.op = &op;
  flight.request = request;
  flight.member = submission.member;
  flight.world_rank = world_rank;
  const Footprint& memory = flight.memory = submission.memory;
  if (!memory.written[0].empty() || !memory.written[1].empty()) {
    const bool is_in_place = memory.input.covers(memory.output);
    flight.before = is_in_place ? submission.input : copy_of(memory.output);
    flight.before_range = is_in_place ? memory.input : memory.output;
    flight.pattern = (op.output.dtype == RW_FLOAT64 ? pending_float64_tag : pending_tag) |
                     marks_.stamp_for({submission.call.name(), op.site, world_rank});
    change_around_others(memory.output, [&] {
      for (const Range written : memory.written) fill(written, flight.pattern);
      for (InFlight& other : in_flight_) {
        other.watched = other.watched && !(memory.writes_all_of(other.memory.input) &&
                                           memory.writes_all_of(other.memory.output));
      }
    });
  }
  flight.checksum = checksum_of(memory);
  in_flight_.push_back(std::move(flight));
}

void Buffers::write_output(const InFlight& flight, const Payload* output) {
  const Footprint& memory = flight.memory;
  const auto copy_in = [](Range to, Range source_range, const Payload& source) {
    if (to.empty()) return;
    std::memcpy(to.data(), source.bytes.data() + (to.begin - source_range.begin), to.size());
  };
  const Range arrived =
      Range::of(memory.output.data(), output == nullptr ? 0 : output->bytes.size());
  for (const Range written : memory.written) {
    if (!arrived.covers(written)) copy_in(written, flight.before_range, *flight.before);
    if (output == nullptr) continue;
    copy_in(written & arrived, arrived, *output);
    if (UseTracker* tracker = marks_.use_tracker()) {
      const Range landed = written & arrived;
      if (landed.empty()) continue;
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

rw_request* Buffers::land(const Delivery& delivery, std::optional<Finding>& finding) {
  const auto found = std::find_if(in_flight_.begin(), in_flight_.end(), [&](const InFlight& one) {
    return one.ticket == delivery.ticket;
  });
  if (found == in_flight_.end()) return nullptr;
  InFlight flight = std::move(*found);
  in_flight_.erase(found);
  look_for_change(flight);
  if (flight.changed || flight.freed) {
    const Call call(*flight.op);
    finding = race(FindingKind::write_in_flight,
                   fmt::format("a buffer of {} was {} between the call and its wait", call.name(),
                               flight.freed ? "freed" : "changed"),
                   {row(flight.world_rank, call)});
  }
  if (flight.watched && flight.before) {
    change_around_others(flight.memory.output,
                         [&] { write_output(flight, delivery.output.get()); });
  }
  return flight.request;
}

std::vector<rw_request*> Buffers::drop(std::optional<MemberId> member) {
  std::vector<rw_request*> requests;
  std::erase_if(in_flight_, [&](const InFlight& flight) {
    if (member && (flight.member.group != member->group || flight.member.rank != member->rank))
      return false;
    requests.push_back(flight.request);
    return true;
  });
  return requests;
}

std::optional<Finding> Buffers::check_copy(Range to, Range from, rw_site site) const {
  for (const InFlight& flight : in_flight_) {
    const bool reads = flight.memory.writes(from);
    if (flight.freed || (!reads && !flight.memory.uses(to))) continue;
    const Call call(*flight.op);
    return race(reads ? FindingKind::read_before_wait : FindingKind::write_in_flight,
                fmt::format("a copy {} of {} before its wait",
                            reads ? "reads the output" : "overwrites a buffer", call.name()),
                {row(flight.world_rank, "copy", site), row(flight.world_rank, call)});
  }
  return std::nullopt;
}

}  // namespace rw::sim

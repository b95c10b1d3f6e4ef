#include "engine/hazards.hpp"

#include "analysis/findings.hpp"

namespace rw::sim {
namespace {

bool writes_any_of(const Footprint& writer, const Footprint& other) {
  return writer.writes(other.written[0]) || writer.writes(other.written[1]);
}

}  // namespace

Finding explain_conflict(const Op& op, const Op& pending) {
  const char* name = op.call.name();
  const char* other = pending.call.name();
  FindingKind kind = FindingKind::overlapping_buffers;
  std::string message;
  if (op.batch == pending.batch) {
    message = fmt::format("{} and {} are in one batch, and one writes memory that the other uses",
                          other, name);
  } else if (pending.memory.writes(op.memory.input)) {
    kind = FindingKind::read_before_wait;
    message = fmt::format("{} reads the output of a pending {} that it is not ordered after", name,
                          other);
  } else if (op.memory.writes(pending.memory.input)) {
    kind = FindingKind::write_in_flight;
    message = fmt::format("{} writes the input of a pending {} that it is not ordered after", name,
                          other);
  } else {
    message = fmt::format("{} and a pending {} write the same memory, in no order", name, other);
  }
  Finding finding =
      make_finding(kind, std::move(message),
                   {row(op.world_rank, op.call), row(pending.world_rank, pending.call)});
  finding.notes.emplace_back("on a real backend the result would depend on timing");
  return finding;
}

void mark_ancestors(const Op& from, std::uint64_t visit) {
  SmallVector<const Op*> unexplored;
  for (const Op* op = &from;; op = unexplored.back(), unexplored.pop_back()) {
    for (const OpPtr& earlier : op->after) {
      if (earlier->delivered || earlier->visit == visit) continue;
      earlier->visit = visit;
      unexplored.push_back(earlier.get());
    }
    if (unexplored.empty()) return;
  }
}

const Op* check_memory(Op& op, std::span<const OpPtr> pending, std::uint64_t visit) {
  if (op.memory.input.empty() && op.memory.output.empty()) return nullptr;
  const Op* conflict = nullptr;
  bool has_walked = false;
  const auto is_ordered_after = [&](const OpPtr& earlier) {
    if (earlier->batch == op.batch) return false;
    if (std::find(op.after.begin(), op.after.end(), earlier) != op.after.end()) return true;
    if (!std::exchange(has_walked, true)) mark_ancestors(op, visit);
    return earlier->visit == visit;
  };
  for (auto newest = pending.rbegin(); newest != pending.rend(); ++newest) {
    const Footprint& theirs = (*newest)->memory;
    const bool feeds = theirs.writes(op.memory.input);
    if (!feeds && !op.memory.writes(theirs.input) && !writes_any_of(op.memory, theirs)) continue;
    if (!is_ordered_after(*newest)) {
      if (conflict == nullptr) conflict = newest->get();
      continue;
    }
    if (feeds) op.sources.push_back(*newest);
    // Anything older that shares this memory was checked against that operation.
    if (theirs.writes_all_of(op.memory.input) && theirs.writes_all_of(op.memory.output)) break;
  }
  return conflict;
}

}  // namespace rw::sim

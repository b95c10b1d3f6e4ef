#include "dispatch/operation.hpp"

#include <cstring>
#include <span>

#include "dispatch/comm.hpp"
#include "dispatch/validate.hpp"
#include "dispatch/work.hpp"

namespace rw {
namespace {

// Calls `visit(pointer, count)` on each array of a descriptor. Items' shapes come after the items,
// so that a visitor that repoints `items` then repoints the shapes of the copy.
template <class Visit>
void for_each_array(rw_op& op, Visit visit) {
  visit(op.input.shape, op.input.ndim);
  visit(op.output.shape, op.output.ndim);
  visit(op.input_counts, op.part_count);
  visit(op.output_counts, op.part_count);
  visit(op.indices, op.index_count);
  visit(op.label, op.label == nullptr ? 0 : std::strlen(op.label) + 1);
  visit(op.items, op.item_count);
  for (rw_buffer& item : std::span(const_cast<rw_buffer*>(op.items), op.item_count)) {
    visit(item.shape, item.ndim);
  }
}

template <class T>
std::size_t words_for(const T* first, std::uint64_t count) {
  return first == nullptr ? 0 : (count * sizeof(T) + 7) / 8;
}

// A direct plugin knows only that it was told to stop. The core knows why.
[[gnu::cold, gnu::noinline]] void explain_abort(const Operation& operation, rw_error& error) {
  const Comm& comm = *operation.comm;
  if (error.status != RW_ERROR_ABORTED || !comm.backend().direct()) return;
  const ErrorPtr cause(guarded([&] { comm.transport().throw_if_failed(); }));
  if (cause) error = rw_error(as_error_of(operation.op, *cause));
}

}  // namespace

Failure as_error_of(const rw_op& op, const Failure& cause) {
  if (!cause.finding_kind.empty()) return cause;  // a finding lists the calls itself
  return cause.reworded(fmt::format("{} at {}: {}", op.name != nullptr ? op.name : op_name(op.kind),
                                    printable(describe(op.site)), cause.what()));
}

Operation::Operation(Comm& target, const rw_op& described)
    : op(validated(target, described)), comm(target.shared_from_this()) {
  bool has_arrays = false;
  for_each_array(op, [&](const auto* first, std::uint64_t) { has_arrays |= first != nullptr; });
  if (has_arrays) keep_arrays();
}

[[gnu::noinline]] void Operation::keep_arrays() {
  std::size_t words = 0;
  for_each_array(op,
                 [&](const auto* first, std::uint64_t count) { words += words_for(first, count); });
  if (words == 0) return;
  storage_.resize(words);
  std::uint64_t* next = storage_.data();
  for_each_array(op, [&]<class T>(const T*& first, std::uint64_t count) {
    if (first == nullptr) return;
    std::memcpy(next, first, count * sizeof(T));
    first = reinterpret_cast<const T*>(next);
    next += words_for(first, count);
  });
}

void Operation::complete(ErrorPtr outcome) {
  if (outcome) [[unlikely]] {
    explain_abort(*this, *outcome);
    if (comm->log()) comm->log().fail(ticket, *outcome);
    error = std::move(outcome);
  } else {
    ticket.succeed();
  }
  work->operation_ended();
}

}  // namespace rw

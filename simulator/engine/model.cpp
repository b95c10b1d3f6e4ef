#include "engine/model.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace rw::sim {
namespace {

const char* library_of(Model model) {
  if (model == Model::nccl) return "NCCL";
  return model == Model::gloo ? "Gloo" : "UCX";
}

std::uint64_t bytes_in(const Call& call) { return call.count * call.type.size; }

Consequence when_sizes_differ(Model model, std::span<const Call* const> calls, const Call& first) {
  const bool one_sender = first.kind == RW_OP_BROADCAST || is_transfer(first.kind);
  const Call* sender = nullptr;
  if (one_sender)
    sender = calls[is_transfer(first.kind) ? 0 : static_cast<std::size_t>(first.peer)];
  const auto is_too_short = [&](const Call* call) {
    return call != nullptr && bytes_in(*call) < bytes_in(*sender);
  };
  const bool overflows = sender == nullptr || std::any_of(calls.begin(), calls.end(), is_too_short);
  if (model == Model::nccl && !one_sender) return {Effect::hangs, "hang, or return wrong data"};
  if (model == Model::nccl || !overflows) {
    return {Effect::completes, "fill each buffer with as many of the sender's raw bytes as fit"};
  }
  return {Effect::fails, model == Model::gloo ? "abort the process that gets too long a message"
                                              : "fail the receive that is too short"};
}

Consequence unworded(Model model, FindingKind kind, std::span<const Call* const> calls) {
  const Call& first =
      **std::find_if(calls.begin(), calls.end(), [](const Call* call) { return call != nullptr; });
  const auto differs_in_size = [&](const Call* call) {
    return call != nullptr && call->type.size != first.type.size;
  };
  switch (kind) {
    case FindingKind::op_mismatch:
    case FindingKind::root_mismatch:
    case FindingKind::group_mismatch:
      return {Effect::hangs, model == Model::nccl ? "hang, or return wrong data" : "hang"};
    case FindingKind::count_mismatch:
      return when_sizes_differ(model, calls, first);
    case FindingKind::dtype_mismatch:
      if (std::any_of(calls.begin(), calls.end(), differs_in_size)) {
        return when_sizes_differ(model, calls, first);
      }
      return {Effect::completes, "pass the raw bytes on, to be read as another type"};
    case FindingKind::shape_mismatch:
      return {Effect::completes, "succeed, with the elements in the wrong places"};
    default:
      return {Effect::completes, "succeed, with wrong values"};
  }
}

}  // namespace

Consequence consequence_of(Model model, FindingKind kind, std::span<const Call* const> calls) {
  Consequence consequence = unworded(model, kind, calls);
  if (kind == FindingKind::group_mismatch) {
    consequence.note = "a real job would hang or fail, as the members never find each other";
    return consequence;
  }
  consequence.note =
      fmt::format("{} does not check this, and would {}", library_of(model), consequence.note);
  return consequence;
}

std::string loss_note(Model model) {
  return fmt::format("{} would buffer the message and then lose it", library_of(model));
}

std::string hang_note(Model model, FindingKind kind) {
  if (kind != FindingKind::deadlock) {
    return model == Model::gloo ? "on Gloo the waiting ranks would fail with a lost connection"
                                : fmt::format("on {} the waiting ranks would hang until a timeout",
                                              library_of(model));
  }
  if (model == Model::nccl) {
    return "on NCCL a communicator's operations run in order, a send may wait for its recv, and "
           "the first contact with a peer blocks the calling thread";
  }
  return model == Model::gloo
             ? "on Gloo a send, even an empty one, waits for a recv with its tag"
             : fmt::format("on UCX a send may wait for its recv, above all one of over {} bytes",
                           rules_of(model).eager_bytes);
}

}  // namespace rw::sim

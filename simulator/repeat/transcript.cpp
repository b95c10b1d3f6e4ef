#include "repeat/transcript.hpp"

#include <algorithm>

#include "engine/engine.hpp"
#include "rank/scan.hpp"

namespace rw::sim {
namespace {

// Inputs are kept to tell padding from values, which a reduction does not need.
constexpr std::size_t room_for_inputs = std::size_t{128} << 20;
constexpr std::size_t longest_kept_reduction = 1024;

bool is_compared(const Op& op) {
  if (!op.input || op.call.bookkeeping) return false;
  // Pickles hold addresses, and PyTorch pads them itself.
  if (is_pickle(op.call)) return false;
  // The output of a pending operation is not there yet, and follows from that one's input.
  return std::ranges::none_of(op.process->pending, [&](const OpPtr& other) {
    return other.get() != &op && other->memory.writes(op.memory.input);
  });
}

}  // namespace

void Transcript::listen_to(Engine& engine, std::uint32_t job) {
  const std::size_t room = room_for_inputs / engine.processes().size();
  engine.on_issue = [this, job, room](const Op& op, const Thread& thread) {
    add(op, thread, job, room);
  };
}

void Transcript::add(const Op& op, const Thread& thread, std::uint32_t job, std::size_t room) {
  Calls& calls = speakers[{job, op.world_rank}];
  if (calls.entries.empty()) calls.thread = thread.tag;
  calls.has_threads = calls.has_threads || calls.thread != thread.tag;
  calls.process = op.process->index;
  Entry& entry = calls.entries.emplace_back();
  entry.call = op.call;
  entry.group = op.member.group;
  entry.group_name = intern(op.group->identity.name);
  entry.time = op.issue_time;
  if (!is_compared(op)) return;
  const std::size_t size = op.input->bytes.size();
  entry.digest = checksum(Range::of(op.input->bytes.data(), size)) | 1;
  if (calls.bytes_kept + size > room || (reduces(op.call.kind) && size > longest_kept_reduction)) {
    return;
  }
  entry.input = op.input;
  calls.bytes_kept += size;
}

void Transcript::add(int process, const Allocator& allocator) {
  if (allocator.site.file != nullptr) allocators[allocator.key].emplace(process, allocator.site);
}

void Transcript::close() {
  for (auto& [speaker, calls] : speakers) {
    if (calls.has_threads) std::ranges::stable_sort(calls.entries, {}, &Entry::group);
  }
}

}  // namespace rw::sim

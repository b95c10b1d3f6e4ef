#include "shared/board.hpp"

#include <algorithm>
#include <new>

namespace rw {
namespace {

std::uint64_t slot_bytes_for(int group_size) {
  return std::uint64_t{4096} * static_cast<std::uint64_t>(std::clamp(group_size, 64, 256));
}

}  // namespace

std::uint64_t Board::region_bytes(int group_size) {
  return header_bytes + slot_count * slot_bytes_for(group_size);
}

Board::Board(std::span<void* const> regions, int rank, int group_size)
    : rank_(rank),
      size_(static_cast<int>(regions.size())),
      slot_bytes_(slot_bytes_for(group_size)) {
  for (void* region : regions) headers_.push_back(static_cast<Header*>(region));
  new (&header(rank)) Header{};
  header(rank).cpus = allowed_cpus();
}

bool Board::is_crowded() const {
  CpuSet cpus;
  for (const Header* member : headers_) cpus |= member->cpus;
  return headers_.size() > cpus.count();
}

FutexWatch Board::prepare_to_sleep() const {
  FutexWord& asleep = header(rank_).asleep;
  asleep.store(1);
  return {&asleep, 1};
}

void Board::wake_if_all_published(std::uint64_t step) const {
  if (others_published(step)) wake_all();
}

void Board::wake_all() const {
  for (Header* member : headers_) {
    if (member->asleep.load() != 0 && member->asleep.exchange(0) != 0) {
      futex_wake_all(member->asleep);
    }
  }
}

void Board::leave(Exit how, const Failure& explanation) const {
  Header& own = header(rank_);
  own.status = explanation.status;
  own.explanation_bytes = static_cast<std::uint32_t>(
      std::string_view(explanation.what()).copy(own.explanation.data(), own.explanation.size()));
  own.exit.store(how);
  wake_all();
}

std::optional<Failure> Board::find_deserter(std::uint64_t step) const {
  const Header* found = nullptr;
  for (int peer = 0; peer < size_; ++peer) {
    const Exit exit = header(peer).exit.load();
    if (exit == Exit::none || (exit == Exit::closed && has_published(peer, step))) continue;
    found = &header(peer);
    if (exit == Exit::failed) break;  // which may be why another closed
  }
  if (found == nullptr) return std::nullopt;
  const auto length = std::min<std::size_t>(found->explanation_bytes, found->explanation.size());
  return Failure(found->status, std::string(found->explanation.data(), length));
}

}  // namespace rw

#include <unordered_map>

#include "picture/picture.hpp"
#include "support/hash.hpp"

namespace rw::picture {
namespace {

std::uint64_t hash_of_arguments(const Call& call) {
  return hash_of(call.reduce, call.tag, call.type.dtype, call.type.size, call.count,
                 is_transfer(call.kind) ? 0 : call.peer, hash_each(call.shape()),
                 hash_each(call.members()), hash_each(call.input_counts()),
                 hash_each(call.output_counts()), hash_text(call.label()));
}

std::uint64_t hash_of_event(const Event& event, bool exactly) {
  const rw_site site = event.site();
  const std::uint64_t place =
      hash_of(hash_text(event.name()), std::hash<std::string_view>()(or_empty(site.file)),
              site.line, event.finding != nullptr);
  if (event.step == nullptr) return exactly ? hash_of(place, hash_text(event.row->detail)) : place;
  const Timeline::Step& step = *event.step;
  const bool arguments_count = exactly || event.finding != nullptr;
  return hash_of(place, step.state, arguments_count ? hash_of_arguments(step.call) : 0,
                 exactly && step.group->size > 1 ? hash_of(step.group->id, step.call.peer) : 0);
}

std::vector<Lane> fold(const std::vector<std::vector<Event>>& events, bool exactly) {
  std::vector<Lane> lanes;
  std::unordered_map<std::uint64_t, std::size_t> lane_of;
  for (std::size_t rank = 0; rank < events.size(); ++rank) {
    std::uint64_t hash = 0;
    for (const Event& event : events[rank]) hash = hash_of(hash, hash_of_event(event, exactly));
    const auto [found, is_new] = lane_of.try_emplace(hash, lanes.size());
    if (is_new) lanes.emplace_back().columns.resize(events[rank].size());
    lanes[found->second].ranks.push_back(static_cast<int>(rank));
  }
  return lanes;
}

}  // namespace

// In a large job, peers, groups and uneven lengths would keep every rank apart. There it is enough
// that ranks made the same calls at the same lines, and differ in nothing that an error is about.
std::vector<Lane> fold(const std::vector<std::vector<Event>>& events) {
  constexpr std::size_t most_exact_lanes = 12;
  std::vector<Lane> lanes = fold(events, true);
  return lanes.size() <= most_exact_lanes ? lanes : fold(events, false);
}

}  // namespace rw::picture

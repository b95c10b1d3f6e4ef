#include <algorithm>

#include "helpers/numbers.hpp"
#include "support/hash.hpp"

namespace rw {
namespace {

// `members` are ranks of the parent. Those who are not among them pass through.
Task open_child(Helper& helper, const Numbers& members, std::int64_t color,
                const std::string& suffix) {
  Comm& parent = helper.comm();
  const rw_op& request = helper.request();
  const std::uint64_t ordinal = parent.next_child();
  const auto own = std::find(members.begin(), members.end(), parent.rank());
  if (own != members.end()) {
    Seat& seat = helper.seat = parent.seat();
    seat.rank = static_cast<int>(own - members.begin());
    seat.parent = &parent.transport();
    seat.site = request.site;
    GroupIdentity& group = seat.group;
    group.id = hash_of(group.id, ordinal, color);
    group.name = request.label != nullptr
                     ? request.label
                     : fmt::format("{}/{}{}", group.name, op_name(request.kind), ordinal + 1);
    group.name += suffix;
    group.size = static_cast<int>(members.size());
    group.world_ranks.clear();
    for (const std::int64_t member : members) {
      group.world_ranks.push_back(parent.group().world_rank(static_cast<int>(member)));
    }
    co_await helper.seat_opens();
  }
  // No rank goes on, and perhaps away, while another is still connecting to it.
  helper.stage(helper.part(RW_OP_BARRIER, {}, {}, RW_OP_FLAG_BOOKKEEPING));
  co_await helper.staged_ends();
}

Numbers ranks_of_color(const Numbers& choices, std::int64_t color) {
  Numbers members;
  for (std::size_t rank = 0; color >= 0 && 2 * rank < choices.size(); ++rank) {
    if (choices[2 * rank] == color) members.push_back(static_cast<std::int64_t>(rank));
  }
  const auto key = [&](std::int64_t rank) {
    return choices[2 * static_cast<std::size_t>(rank) + 1];
  };
  std::stable_sort(members.begin(), members.end(),
                   [&](std::int64_t a, std::int64_t b) { return key(a) < key(b); });
  return members;
}

}  // namespace

Task split_group(Helper& helper) {
  const std::int64_t* color_and_key = helper.request().indices;
  const std::int64_t color = color_and_key[0];
  Numbers choices(color_and_key, color_and_key + 2);
  co_await exchange(helper, RW_OP_ALL_GATHER, choices, 2 * helper.ranks());
  const Numbers members = ranks_of_color(choices, color);
  const std::string suffix = fmt::format(", color {}", color);
  co_await open_child(helper, members, color, suffix);
}

Task make_subgroup(Helper& helper) {
  const rw_op& request = helper.request();
  rw_op agree = helper.part(RW_OP_BARRIER, {}, {}, RW_OP_FLAG_BOOKKEEPING);
  agree.indices = request.indices;
  agree.index_count = request.index_count;
  helper.stage(agree);
  co_await helper.staged_ends();
  const Numbers members(request.indices, request.indices + request.index_count);
  const std::string no_suffix;
  co_await open_child(helper, members, 0, no_suffix);
}

}  // namespace rw

#include "shared/hosts.hpp"

#include <algorithm>
#include <map>
#include <numeric>

#include "support/hash.hpp"

namespace rw {
namespace {

using Members = std::map<std::int64_t, std::vector<int>>;  // by leader

Members group_by_leader(std::span<const Hosts::Claim> claims) {
  Members hosts;
  for (int rank = 0; const Hosts::Claim& claim : claims) hosts[claim.leader].push_back(rank++);
  for (const auto& [leader, members] : hosts) {
    const std::uint64_t expected = Hosts::Claim::of(members).members;
    for (const int rank : members) {
      if (claims[static_cast<std::size_t>(rank)].members != expected) return {};
    }
  }
  return hosts;
}

}  // namespace

Hosts::Claim Hosts::Claim::of(std::span<const int> mapped) {
  return {mapped.front(), hash_each(mapped)};
}

Hosts::Hosts(std::span<const Claim> claims, int rank) : by_rank(claims.size()), neighbours{rank} {
  const Members hosts = group_by_leader(claims);
  if (hosts.empty()) {
    std::iota(by_rank.begin(), by_rank.end(), 0);
    leaders = by_rank;
  }
  for (const auto& [first, members] : hosts) {
    for (const int member : members) by_rank[static_cast<std::size_t>(member)] = count();
    leaders.push_back(members.front());
    if (first == claims[static_cast<std::size_t>(rank)].leader) neighbours = members;
  }
  are_consecutive = std::is_sorted(by_rank.begin(), by_rank.end());
}

int Hosts::local_rank(int rank) const {
  return static_cast<int>(std::find(neighbours.begin(), neighbours.end(), rank) -
                          neighbours.begin());
}

}  // namespace rw

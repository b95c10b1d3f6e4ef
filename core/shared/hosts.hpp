#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace rw {

/// Which ranks of a group share memory. Hosts are numbered in the order of their first ranks.
struct Hosts {
  /// What one rank can map, in a form for all to compare.
  struct Claim {
    std::int64_t leader;
    std::uint64_t members;  // a hash

    /// `mapped` is in order, and includes the rank itself.
    static Claim of(std::span<const int> mapped);
  };

  /// If the claims contradict each other, every rank is a host of its own.
  Hosts(std::span<const Claim> claims, int rank);

  [[nodiscard]] int count() const { return static_cast<int>(leaders.size()); }
  [[nodiscard]] int of(int rank) const { return by_rank[static_cast<std::size_t>(rank)]; }
  [[nodiscard]] int leader(int host) const { return leaders[static_cast<std::size_t>(host)]; }

  /// The place among `neighbours` of a rank on this host.
  [[nodiscard]] int local_rank(int rank) const;

  std::vector<int> by_rank;
  std::vector<int> leaders;     // each host's first rank
  std::vector<int> neighbours;  // the ranks of this rank's host
  bool are_consecutive = true;  // no host's ranks have another's between them
};

}  // namespace rw

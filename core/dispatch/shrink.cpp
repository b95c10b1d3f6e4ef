#include "dispatch/shrink.hpp"

#include <algorithm>
#include <future>

#include "control/session.hpp"
#include "dispatch/validate.hpp"
#include "support/hash.hpp"

namespace rw {
namespace {

void require_shrinkable(std::span<Comm* const> comms) {
  if (comms.empty()) invalid("shrink got no communicator; pass this process's ranks of one group");
  for (Comm* const& comm : comms) {
    comm->require_own_process();
    if (comm->group().id != comms[0]->group().id) {
      invalid("shrink got communicators of different groups; shrink each group on its own");
    }
    if (std::count(comms.begin(), comms.end(), comm) > 1) {
      invalid("shrink got a communicator twice; pass each once");
    }
    if (comm->has_shrunk()) {
      invalid("this communicator has been shrunk already; shrink the one that came of it");
    }
  }
}

// `survivors` are ranks of `old`, ascending.
Seat seat_among(const Comm& old, const std::vector<int>& survivors, int attempt, rw_site site) {
  Seat seat = old.seat();
  seat.rank = static_cast<int>(std::ranges::find(survivors, old.rank()) - survivors.begin());
  seat.site = site;
  GroupIdentity& group = seat.group;
  group.id = hash_of(group.id, std::int64_t{-1}, attempt);
  if (!group.name.ends_with(", shrunk")) group.name += ", shrunk";
  group.size = static_cast<int>(survivors.size());
  group.world_ranks.clear();
  for (const int survivor : survivors) {
    group.world_ranks.push_back(old.group().world_rank(survivor));
    group.id = hash_of(group.id, survivor);
  }
  return seat;
}

std::vector<Comm::Handle> shrink_through_plugin(std::span<Comm* const> comms, rw_site site) {
  std::vector<rw_group*> groups;
  for (const Comm* comm : comms) groups.push_back(comm->transport().group());
  std::vector<std::uint8_t> survives(static_cast<std::size_t>(comms[0]->size()));
  check(comms[0]->backend().table.survivors(groups.data(), groups.size(), survives.data(), site));
  std::vector<int> survivors;
  for (int rank = 0; rank < comms[0]->size(); ++rank) {
    if (survives[static_cast<std::size_t>(rank)] != 0) survivors.push_back(rank);
  }
  std::vector<Seat> seats;
  for (const Comm* comm : comms) {
    if (survives[static_cast<std::size_t>(comm->rank())] == 0) {
      fail(RW_ERROR_ABORTED, "the other ranks have gone on without rank {}; end this process",
           comm->group().world_rank(comm->rank()));
    }
    seats.push_back(seat_among(*comm, survivors, 0, site));
    seats.back().parent = &comm->transport();
    seats.back().outlives_parent = true;
  }
  return Comm::open(std::move(seats));
}

// Each round decides who is left, and the next that all of them opened their group. So every
// survivor returns the same one, however many die on the way.
Comm::Handle shrink_over_links(const Comm& old, rw_site site) {
  constexpr int attempts_with_same_members = 2;
  Comm::Handle candidate;
  Failure trouble(RW_ERROR_SETUP,
                  "another survivor could not open the shrunk group; see its output");
  std::vector<int> survivors;
  for (int attempt = 0, repeats = 0;; ++attempt) {
    const control::Decision decision = old.job().peers->agree(old, candidate != nullptr);
    if (decision.works) return candidate;
    if (candidate) candidate->abort();
    candidate.reset();
    repeats = std::exchange(survivors, decision.survivors) == decision.survivors ? repeats + 1 : 0;
    if (repeats == attempts_with_same_members) throw Failure(trouble);
    try {
      std::vector<Seat> seats;
      seats.push_back(seat_among(old, survivors, attempt, site));
      candidate = std::move(Comm::open(std::move(seats)).front());
    } catch (const Failure& failure) {
      trouble = failure;
    }
  }
}

std::vector<Comm::Handle> shrink_over_links(std::span<Comm* const> comms, rw_site site) {
  std::vector<std::future<Comm::Handle>> shrinking;
  for (const Comm* comm : comms) {
    shrinking.push_back(std::async(comms.size() > 1 ? std::launch::async : std::launch::deferred,
                                   [comm, site] { return shrink_over_links(*comm, site); }));
  }
  std::vector<Comm::Handle> shrunk;
  shrunk.reserve(comms.size());
  for (std::future<Comm::Handle>& one : shrinking) shrunk.push_back(one.get());
  return shrunk;
}

}  // namespace

std::vector<Comm::Handle> shrink(std::span<Comm* const> comms, rw_site site) {
  require_shrinkable(comms);
  const Backend& backend = comms[0]->backend();
  const bool has_links = comms[0]->job().peers != nullptr;
  if (!has_links && backend.table.survivors == nullptr) {
    fail(RW_ERROR_UNSUPPORTED, "the {} plugin cannot say who survives, so it cannot shrink",
         backend.name);
  }
  for (Comm* comm : comms) comm->begin_shrinking();
  return has_links ? shrink_over_links(comms, site) : shrink_through_plugin(comms, site);
}

}  // namespace rw

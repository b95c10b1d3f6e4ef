// Collectives over several hosts: through shared memory on each, and by messages between their
// leaders, so that the network carries each host's data once.
#pragma once

#include "compose/team.hpp"
#include "shared/neighbourhood.hpp"

namespace rw {

/// It outlives the tasks that use it.
struct Levels {
  Levels(const Team& whole_group, Neighbourhood& own_host)
      : everyone(whole_group),
        host(own_host),
        hosts(*own_host.hosts()),
        leaders{everyone.round, everyone.scratch, hosts.of(everyone.rank), hosts.count(),
                hosts.leaders},
        leads(hosts.neighbours.front() == everyone.rank) {}

  const Team& everyone;
  Neighbourhood& host;
  const Hosts& hosts;
  Team leaders;  // its rank is this host's number
  bool leads;
};

/// False where each byte crosses the network once anyway, or where two levels cannot do the call.
bool gains_from_levels(const Hosts& hosts, const Collective& call);

Task compose_in_levels(const Levels& levels, const Collective& call);

}  // namespace rw

// Ranks meet to make communicators. The engine learns of one only then, since until a rank arrives
// nothing says which process will be it.
#include "standin/machine/calls.hpp"

namespace rw::standin {
namespace {

using Arrivals = std::vector<Arrival>;
using Gathering = std::map<int, Arrival>;

Device& device_of(const Arrival& arrival) {
  return arrival.comm->process->device(arrival.comm->device);
}

Finding::Call row_of(const Arrival& arrival, std::string detail) {
  return row(arrival.known_as, arrival.call, arrival.site, std::move(detail));
}

// An error that stops the run leaves the ranks waiting.
template <class Describe>
void fail_together(Machine& machine, const Arrivals& arrivals, FindingKind kind,
                   const std::string& reason, Describe describe_arrival) {
  std::vector<Finding::Call> rows;
  sim::Time time = 0;
  for (const Arrival& arrival : arrivals) {
    rows.push_back(row_of(arrival, describe_arrival(arrival)));
    time = std::max(time, arrival.comm->process->engine.clock + 1);
  }
  if (machine.engine.record(make_finding(kind, reason, std::move(rows)), time)) return;
  for (const Arrival& arrival : arrivals) arrival.comm->error.emplace(ncclInvalidUsage, reason);
}

bool refuse_shared_device(Machine& machine, const Arrivals& members) {
  std::map<std::tuple<std::string, int, int>, const Arrival*> owners;
  for (const Arrival& member : members) {
    const Process& process = *member.comm->process;
    const std::string host = process.variable("NCCL_HOSTID");
    const auto [owner, is_new] = owners.try_emplace(
        {host, host.empty() ? process.engine.node : 0, device_of(member).physical}, &member);
    if (is_new) continue;
    const std::string reason =
        fmt::format("Duplicate GPU detected: ranks {} and {} are both on device {}",
                    owner->second->place, member.place, device_of(member).physical);
    fail_together(machine, members, FindingKind::device_mismatch, reason, [](const Arrival& one) {
      return fmt::format("device {} of node {}", device_of(one).physical,
                         one.comm->process->engine.node);
    });
    return true;
  }
  return false;
}

bool fail_as_asked(const Machine& machine, const Arrivals& members) {
  const std::optional<int> failing = machine.setup.failing_rank;
  if (!failing || *failing >= std::ssize(members)) return false;
  for (const Arrival& member : members) {
    member.comm->error.emplace(
        member.comm->rank == *failing ? ncclSystemError : ncclRemoteError,
        fmt::format("rank {} failed to connect, as RANKWISE_STANDIN_FAIL_INIT asks", *failing));
  }
  return true;
}

// A device is known in reports by its rank in its first communicator, if no other is yet.
void give_rank(Machine& machine, const Arrival& member) {
  Device& device = device_of(member);
  if (std::exchange(device.has_rank, true)) return;
  device.rank = member.comm->rank;
  while (!machine.ranks.insert(device.rank).second) ++device.rank;
  device.copier = nullptr;
  Process& process = *member.comm->process;
  sim::Process& in_engine = process.engine;
  const bool is_first = !std::exchange(process.has_ranks, true);
  in_engine.first_rank = is_first ? device.rank : std::min(in_engine.first_rank, device.rank);
  in_engine.rank_count = is_first ? 1 : in_engine.rank_count + 1;
}

void form(Machine& machine, const Arrivals& members) {
  const auto size = static_cast<int>(members.size());
  for (int rank = 0; rank < size; ++rank) {
    Comm& comm = *members[static_cast<std::size_t>(rank)].comm;
    comm.rank = rank;
    comm.size = size;
  }
  if (refuse_shared_device(machine, members) || fail_as_asked(machine, members)) return;

  const bool is_first = !device_of(members.front()).has_rank;
  GroupIdentity identity{
      machine.new_number(), is_first ? "world" : describe(members.front().site), size, {}};
  const auto clique = std::make_shared<Clique>(Clique{identity.id, {}});
  std::vector<sim::Process*> processes;
  for (const Arrival& member : members) {
    give_rank(machine, member);
    identity.world_ranks.push_back(device_of(member).rank);
    processes.push_back(&member.comm->process->engine);
    clique->seats.push_back({.is_gone = member.comm->process->has_ended});
    member.comm->clique = clique;
  }
  machine.engine.add_group(std::move(identity), processes);
}

void complete(Machine& machine, const Gathering& gathering) {
  std::map<std::int64_t, Arrivals> by_color;
  for (const auto& [place, arrival] : gathering) {
    if (arrival.color >= 0) by_color[arrival.color].push_back(arrival);
    arrival.comm->is_gathering = false;
  }
  for (auto& [color, members] : by_color) {
    std::ranges::stable_sort(members, {}, &Arrival::key);
    form(machine, members);
  }
  for (auto& [color, members] : by_color) {
    for (const Arrival& member : members) {
      member.comm->is_gathering = !member.comm->clique && !member.comm->error;
    }
  }
}

void refuse_conflict(Machine& machine, const Gathering& gathering, const Arrival& newcomer) {
  Arrivals all;
  for (const auto& [place, arrival] : gathering) all.push_back(arrival);
  const bool sizes_differ = all.front().places != newcomer.places;
  all.push_back(newcomer);
  std::ranges::stable_sort(all, {}, &Arrival::place);
  fail_together(
      machine, all, FindingKind::group_mismatch,
      sizes_differ ? "ranks disagree on the size of a communicator"
                   : fmt::format("two callers ask to be rank {} of a communicator", newcomer.place),
      [](const Arrival& one) { return fmt::format("rank {} of {}", one.place, one.places); });
  for (const Arrival& arrival : all) arrival.comm->is_gathering = !arrival.comm->error;
}

bool is_awaited(const Machine& machine, const Gathering& gathering) {
  return std::ranges::any_of(machine.callers, [&](const Caller& caller) {
    return caller.is_ready && std::ranges::any_of(gathering, [&](const auto& entry) {
             return entry.second.comm->process == &caller.process;
           });
  });
}

Finding explain(const Machine& machine, const Gathering& gathering) {
  const Arrival& first = gathering.begin()->second;
  std::vector<Finding::Call> rows;
  std::set<const Process*> present;
  for (const auto& [place, arrival] : gathering) {
    rows.push_back(row_of(arrival, "waits for " + counted(arrival.places, "rank") + " in all"));
    present.insert(arrival.comm->process);
  }
  std::vector<int> absent;
  for (int place = 0; place < first.places; ++place) {
    if (!gathering.contains(place)) absent.push_back(place);
  }
  bool is_alone = true;
  for (const Process& process : machine.processes) {
    if (present.contains(&process) || !process.uses_cuda) continue;
    is_alone = false;
    add_last_seen(process, process.has_ended ? "ended" : "blocked", rows);
  }
  is_alone = is_alone && gathering.size() == 1 && first.comm->process->devices.size() > 1 &&
             machine.gatherings.size() == 1;
  Finding finding = make_finding(FindingKind::missing_rank,
                                 fmt::format("{} never {} {}", describe_ranks(absent),
                                             absent.size() == 1 ? "reaches" : "reach", first.call),
                                 std::move(rows));
  finding.help = is_alone ? "the call blocks until every rank has made it; a thread that drives "
                            "several devices must make their calls between ncclGroupStart and "
                            "ncclGroupEnd"
                          : "every rank must make this call, with the same size";
  if (machine.gatherings.size() > 1 && first.call != std::string_view("ncclCommSplit")) {
    finding.notes.emplace_back("other ranks wait with another ncclUniqueId");
    finding.help = "let one rank call ncclGetUniqueId, and pass its id to all the others";
  }
  return finding;
}

}  // namespace

void arrive(Caller& caller, Arrival arrival) {
  Machine& machine = caller.machine;
  const std::string point = arrival.meeting_point;
  Gathering& gathering = machine.gatherings[point];
  device_of(arrival).last_call = arrival.call;
  device_of(arrival).last_site = arrival.site;
  machine.most_ranks = std::max(machine.most_ranks, arrival.places);
  if (!gathering.empty() &&
      (gathering.begin()->second.places != arrival.places || gathering.contains(arrival.place))) {
    refuse_conflict(machine, gathering, arrival);
  } else {
    const int places = arrival.places;
    gathering.emplace(arrival.place, std::move(arrival));
    if (std::ssize(gathering) < places) return;
    complete(machine, gathering);
    machine.used_ids.insert(point);
  }
  machine.gatherings.erase(point);
}

void withdraw(Machine& machine, Comm& comm) {
  for (auto& [point, gathering] : machine.gatherings) {
    std::erase_if(gathering, [&](const auto& entry) { return entry.second.comm.get() == &comm; });
  }
  std::erase_if(machine.gatherings, [](const auto& entry) { return entry.second.empty(); });
  comm.is_gathering = false;
  comm.error.emplace(ncclInvalidUsage, "the communicator was aborted");
}

std::vector<Finding> explain_gatherings(const Machine& machine) {
  std::vector<Finding> findings;
  for (const auto& [point, gathering] : machine.gatherings) {
    if (is_awaited(machine, gathering)) findings.push_back(explain(machine, gathering));
  }
  return findings;
}

}  // namespace rw::standin

// Joining the job, and opening and closing groups.
#include "engine/engine.hpp"
#include "faults/faults.hpp"
#include "support/hash.hpp"

namespace rw::sim {
namespace {

Finding never_waited(const Op& op) {
  Finding finding = make_finding(
      FindingKind::never_waited,
      fmt::format("{} is still pending when its communicator is closed or its process ends",
                  op.call.name()),
      {row(op.world_rank, op.call)});
  finding.notes.emplace_back("a real backend may cut it off, and the ranks that wait for it fail");
  return finding;
}

}  // namespace

void Engine::on(Thread& thread, Join& request) {
  Process& joiner = *thread.process;
  if (joiner.joining || request.local_ranks < 1) {
    fail(RW_ERROR_SETUP, "two threads of one process open the job at once; use open_all in one");
  }
  joiner.joining = request;
  joiner.last_call = "open";
  joiner.last_site = request.site;
  thread.state = Thread::State::joining;
  if (++joining_ < processes_.size()) return;

  joining_ = 0;
  process_of_rank_.clear();
  Time time = 0;
  for (Process& process : processes_) {
    process.first_rank = static_cast<int>(process_of_rank_.size());
    process.rank_count = std::exchange(process.joining, std::nullopt)->local_ranks;
    process_of_rank_.insert(process_of_rank_.end(), static_cast<std::size_t>(process.rank_count),
                            &process);
    time = std::max(time, process.clock);
  }
  report_.ranks = static_cast<int>(process_of_rank_.size());
  operations_of_rank_.resize(std::max(operations_of_rank_.size(), process_of_rank_.size()));
  const std::uint64_t world_id = hash_of(++worlds_);
  for (Process& process : processes_) {
    for (Thread& waiter : process.threads) {
      if (waiter.state != Thread::State::joining) continue;
      waiter.reply.joined = {process.first_rank, report_.ranks, world_id};
      waiter.clock = time;
      wake(waiter);
    }
  }
}

void Engine::on(Thread& thread, Open& request) {
  Group& group = groups_[request.group.id];
  if (group.members.empty()) {
    group.identity = std::move(request.group);
    group.model = request.model;
    group.sees_use = request.sees_use;
    group.outages_before = faults_ ? faults_->outages_told() : 0;
    group.members.resize(static_cast<std::size_t>(group.identity.size));
    for (int rank = 0; rank < group.identity.size; ++rank) {
      group.member(rank).process =
          process_of_rank_.at(static_cast<std::size_t>(group.identity.world_rank(rank)));
    }
  } else if (request.rank == 0) {
    group.identity.name =
        std::move(request.group.name);  // labels may differ, and timing not decide
  }
  Member& member = group_of(thread, {group.identity.id, request.rank}).member(request.rank);
  member.device = request.device;
  member.opened_at = request.site;
  member.model = request.model;
  member.timeout_ns = request.timeout_ns;
  group.opened_time = std::max(group.opened_time, thread.clock);
  if (++group.opened == group.identity.size) check_members(group);
}

void Engine::check_members(Group& group) {
  const auto complain = [&](FindingKind kind, const char* problem, auto describe_member) {
    std::vector<Finding::Call> rows;
    for (int rank = 0; rank < group.identity.size; ++rank) {
      const Member& member = group.member(rank);
      rows.push_back(
          row(group.identity.world_rank(rank), "open", member.opened_at, describe_member(member)));
    }
    Finding finding =
        make_finding(kind, fmt::format("ranks of group \"{}\" {}", group.identity.name, problem),
                     std::move(rows));
    if (kind == FindingKind::group_mismatch) finding.help = "give every process the same backend";
    finding.notes.emplace_back("on real backends the group would fail to open");
    group.halted = ledger_.record(std::move(finding), group.opened_time);
  };
  group.model = group.members.front().model;
  std::set<std::pair<int, int>> devices;
  for (const Member& member : group.members) {
    if (member.model != group.model) {
      return complain(FindingKind::group_mismatch, "ask for different backends",
                      [](const Member& one) { return std::string(to_string(one.model)); });
    }
    if (rules_of(group.model).on_gpu && member.device >= 0 &&
        !devices.emplace(member.process->node, member.device).second) {
      return complain(FindingKind::device_mismatch, "share a device", [](const Member& one) {
        return one.device < 0 ? std::string("no device")
                              : fmt::format("device {} of node {}", one.device, one.process->node);
      });
    }
  }
}

void Engine::on(Thread& thread, Close& request) {
  Group& group = group_of(thread, request.member);
  close_member(group, request.member.rank, request.aborted);
  Member& member = group.member(request.member.rank);
  if (request.aborted) {
    member.aborted = true;
    if (worlds_ > 0) faults();  // a host that makes groups itself also fails them itself
  } else if (!std::exchange(member.released, true)) {
    ++group.released;
  }
  if (group.released < group.identity.size || !group.meetings.empty()) return;
  recent_group_ = nullptr;
  groups_.erase(request.member.group);
}

void Engine::on(Thread& thread, Retime& request) {
  group_of(thread, request.member).member(request.member.rank).timeout_ns = request.timeout_ns;
}

void Engine::on(Thread& thread, Shrink& request) {
  faults().begin_shrink(thread, std::move(request));
}

Faults& Engine::faults() {
  if (!faults_) faults_ = std::make_unique<Faults>(*this, std::vector<std::string>());
  return *faults_;
}

// Its operations stay in their meetings: whether those were held by now is a matter of timing.
void Engine::close_member(Group& group, int rank, bool aborted) {
  Member& member = group.member(rank);
  if (std::exchange(member.closed, true)) return;
  Process& process = *member.process;
  process.pending.erase_if([&](const OpPtr& op) {
    if (op->member.group != group.identity.id || op->member.rank != rank) return false;
    if (!aborted && !member.outage && !process.dropped_work && !op->call.bookkeeping) {
      process.dropped_work = {never_waited(*op), process.clock};
    }
    op->delivered = true;
    if (op->ended) op->after.clear();
    return true;
  });
  member.queue.clear();
  member.lanes.clear();
  poke(process);
}

Group& Engine::find_group(const Thread& thread, MemberId member) {
  const auto found = groups_.find(member.group);
  if (found == groups_.end() || member.rank < 0 || member.rank >= found->second.identity.size ||
      found->second.member(member.rank).process != thread.process) {
    fail(RW_ERROR_INVALID_ARGUMENT, "a rank used a communicator that is not open in its process");
  }
  recent_group_ = &found->second;
  return found->second;
}

}  // namespace rw::sim

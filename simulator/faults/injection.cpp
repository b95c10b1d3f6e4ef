// Where faults strike, and what they do to operations.
#include "engine/chooser.hpp"
#include "engine/engine.hpp"
#include "faults/faults.hpp"
#include "launch/layout.hpp"

namespace rw::sim {
namespace {

using Kind = Fault::Kind;

// Moves those of `others` that the schedule lets finish to the front, and counts them. Nothing if
// it leaves that to the seed.
std::optional<std::size_t> tear_by_schedule(Chooser& chooser, const Op& struck,
                                            std::vector<OpPtr>& others) {
  constexpr std::size_t most_varied = 10;
  const std::size_t varied = std::min(others.size(), most_varied);
  const std::uint32_t finishers = chooser.pick_tear(struck, (1U << varied) - 1);
  if (finishers == 0) return std::nullopt;
  std::size_t count = 0;
  for (std::size_t i = 0; i < varied; ++i) {
    if ((finishers >> i & 1U) != 0) std::swap(others[count++], others[i]);
  }
  return count;
}

std::string effect_of(const Fault& fault) {
  if (fault.kind == Kind::delay) return "is held up for " + describe_duration(fault.length);
  if (fault.kind != Kind::cut) return fault.kind == Kind::crash ? "crashes" : "stalls";
  return fault.peer ? fmt::format("loses its link to rank {}", *fault.peer) : "loses all its links";
}

std::string ranks_of(std::span<const OpPtr> ops) {
  std::vector<int> ranks;
  for (const OpPtr& op : ops) ranks.push_back(op->world_rank);
  std::ranges::sort(ranks);
  return describe_ranks(ranks);
}

}  // namespace

Faults::Faults(Engine& engine, const std::vector<std::string>& specs) : engine_(engine) {
  for (const Fault& fault : parse_faults(specs, most_ranks)) injections_.push_back({fault});
}

std::uint64_t Faults::last_operation() const {
  std::int64_t last = 0;
  for (const Injection& one : injections_) last = std::max(last, one.fault.operation);
  return static_cast<std::uint64_t>(last);
}

// Gives the faults that strike this batch. A delay comes alone, and the rest when it is over.
std::vector<Faults::Injection*> Faults::strike(const Thread& thread,
                                               std::span<const Submission> batch) {
  std::vector<std::pair<Injection*, const Submission*>> due;
  for (Injection& injection : injections_) {
    if (injection.struck_at) continue;
    std::int64_t earlier = 0;
    for (const Submission& one : batch) {
      const int rank = engine_.group_of(thread, one.member).identity.world_rank(one.member.rank);
      if (one.call.bookkeeping || rank != injection.fault.rank) continue;
      const std::uint64_t issued = engine_.operations_of_rank_[static_cast<std::size_t>(rank)];
      if (static_cast<std::int64_t>(issued) + ++earlier == injection.fault.operation) {
        due.emplace_back(&injection, &one);
      }
    }
  }
  const auto delay = std::ranges::find_if(
      due, [](const auto& hit) { return hit.first->fault.kind == Kind::delay; });
  if (delay != due.end()) due = {*delay};

  std::vector<Injection*> struck;
  for (const auto& [injection, submission] : due) {
    const Fault& fault = injection->fault;
    if (fault.kind == Kind::cut && !has_far_end(fault, *thread.process)) {
      injection->is_idle = true;
      continue;
    }
    injection->process = thread.process;
    injection->ticket = submission->ticket;
    injection->struck_at =
        row(static_cast<int>(fault.rank), fault.text(), submission->call.site,
            fmt::format("{} {} this {}", effect_of(fault),
                        fault.midway ? "midway through" : "before", submission->call.name()));
    struck.push_back(injection);
  }
  return struck;
}

bool Faults::intercept(Thread& thread, std::span<Submission> batch) {
  if (lets_pass_) return false;
  Process& process = *thread.process;
  bool gets_to_issue = process.health == Process::Health::sound;
  for (const Injection* injection :
       gets_to_issue ? strike(thread, batch) : std::vector<Injection*>()) {
    const Fault& fault = injection->fault;
    if (fault.kind == Kind::cut) continue;
    if (fault.kind == Kind::delay) {
      Pause& pause = pause_of(thread);
      pause.delayed_until = later_by(engine_.virtual_ns_, fault.length.count());
      for (Submission& one : batch) pause.delayed.submissions.push_back(std::move(one));
      thread.state = Thread::State::halted;
      return true;
    }
    if (process.health == Process::Health::sound) newly_struck_.push_back(process.index);
    if (process.health != Process::Health::crashed) {
      process.health =
          fault.kind == Kind::crash ? Process::Health::crashed : Process::Health::stalled;
    }
    gets_to_issue = gets_to_issue && fault.midway;
  }
  if (process.health == Process::Health::sound) return false;
  if (gets_to_issue) {
    lets_pass_ = true;
    engine_.issue_batch(thread, batch);
    lets_pass_ = false;
  }
  thread.awaited.clear();
  thread.state = Thread::State::halted;
  return true;
}

void Faults::end_delay(Thread& thread) {
  Issue delayed = std::move(pause_of(thread).delayed);
  thread.state = Thread::State::running;
  engine_.handle(thread, std::move(delayed));
  if (thread.state == Thread::State::running) engine_.wake(thread);
}

// Which links an algorithm uses is the backend's affair, so a collective needs all among its ranks.
bool Faults::severs(const Injection& cut, const Meeting& meeting) const {
  const auto is_near_end = [&](const OpPtr& op) {
    return op->process == cut.process && op->ticket >= cut.ticket + (cut.fault.midway ? 1 : 0);
  };
  const auto is_far_end = [&](const OpPtr& op) {
    return op->process != cut.process && (!cut.fault.peer || op->world_rank == *cut.fault.peer);
  };
  return std::ranges::any_of(meeting.ops, is_near_end) &&
         std::ranges::any_of(meeting.ops, is_far_end);
}

bool Faults::prevents(const Meeting& meeting) const {
  const auto has_failed = [&](const OpPtr& op) {
    return meeting.group->member(op->member.rank).outage != nullptr;
  };
  return std::ranges::any_of(meeting.ops, has_failed) ||
         std::ranges::any_of(injections_, [&](const Injection& one) {
           return one.fault.kind == Kind::cut && one.struck_at && severs(one, meeting);
         });
}

void Faults::tear(Meeting& meeting) {
  for (Injection& injection : injections_) {
    const auto is_struck = [&](const OpPtr& op) {
      return op->process == injection.process && op->ticket == injection.ticket;
    };
    if (!injection.fault.midway || std::ranges::none_of(meeting.ops, is_struck)) continue;
    std::vector<OpPtr> others;
    std::ranges::copy_if(meeting.ops, std::back_inserter(others), [&](const OpPtr& op) {
      return !op->ended && (op->process != injection.process || injection.fault.kind == Kind::cut);
    });
    if (others.size() < 2) continue;
    const std::uint64_t draw =
        hash_of(engine_.report_.seed, injection.fault.rank, injection.fault.operation);
    std::ranges::sort(others, {}, [&](const OpPtr& op) { return hash_of(draw, op->world_rank); });
    std::size_t finishing = 1 + draw % (others.size() - 1);
    if (engine_.chooser_) {
      const Op& struck = **std::ranges::find_if(meeting.ops, is_struck);
      finishing = tear_by_schedule(*engine_.chooser_, struck, others).value_or(finishing);
    }
    const std::span<const OpPtr> left_behind = std::span(others).subspan(finishing);
    injection.tear =
        fmt::format(", which ends on {} and not on {}",
                    ranks_of(std::span(others).first(finishing)), ranks_of(left_behind));
    for (const OpPtr& op : left_behind) op->meeting = nullptr;
    std::erase_if(meeting.ops, [](const OpPtr& op) { return op->meeting == nullptr; });
  }
}

bool Faults::has_far_end(const Fault& cut, const Process& process) const {
  if (!cut.peer) return engine_.processes_.size() > 1;
  return *cut.peer < std::ssize(engine_.process_of_rank_) && &far_end_of(cut) != &process;
}

const Process& Faults::far_end_of(const Fault& cut) const {
  return *engine_.process_of_rank_[static_cast<std::size_t>(*cut.peer)];
}

bool Faults::are_linked(const Process& a, const Process& b) const {
  return std::ranges::none_of(injections_, [&](const Injection& one) {
    if (one.fault.kind != Kind::cut || (one.process != &a && one.process != &b)) return false;
    return !one.fault.peer || &far_end_of(one.fault) == (one.process == &a ? &b : &a);
  });
}

// News goes around a cut link, through processes that are still there to carry it.
bool Faults::reaches(const Process& from, const Process& to) const {
  if (&from == &to || are_linked(from, to)) return true;
  const auto has_no_link = [&](const Injection& one) {
    return one.fault.kind == Kind::cut && !one.fault.peer &&
           (one.process == &from || one.process == &to);
  };
  if (std::ranges::any_of(injections_, has_no_link)) return false;
  std::vector<const Process*> carriers;
  for (const Process& process : engine_.processes_) {
    const bool is_there = process.health == Process::Health::sound && !process.ended;
    if (is_there && &process != &from && &process != &to) carriers.push_back(&process);
  }
  for (std::vector<const Process*> told{&from}; !told.empty();) {
    const Process& teller = *told.back();
    told.pop_back();
    if (are_linked(teller, to)) return true;
    const auto linked = std::ranges::partition(
        carriers, [&](const Process* carrier) { return !are_linked(teller, *carrier); });
    told.insert(told.end(), linked.begin(), linked.end());
    carriers.erase(linked.begin(), linked.end());
  }
  return false;
}

bool Faults::is_divided(const Group& group) const {
  const auto sound = std::ranges::find(group.members, Process::Health::sound,
                                       [](const Member& member) { return member.process->health; });
  return sound != group.members.end() && std::ranges::any_of(group.members, [&](const Member& one) {
           return !reaches(*sound->process, *one.process);
         });
}

bool Faults::has_struck() const {
  return std::ranges::any_of(injections_, [](const Injection& one) { return one.process; });
}

void Faults::describe(rankwise::sim::Report& report) const {
  for (const Injection& injection : injections_) {
    if (injection.is_idle) report.notes.push_back(idle_cut_note(injection.fault));
    if (!injection.struck_at) continue;
    report.faults.push_back(*injection.struck_at);
    report.faults.back().detail += injection.tear;
  }
  if (report.faults.empty()) return;
  for (const Sighting& sighting : first_sightings_) {
    const std::set<int>& ranks = sightings_.at(sighting);
    const auto& [error, call, line] = sighting;
    report.notes.push_back(fmt::format("{} got {} from {} at {}",
                                       describe_ranks(std::vector(ranks.begin(), ranks.end())),
                                       error, call, line));
  }
  const auto was_told = [&](int rank) {
    return static_cast<std::size_t>(rank) < engine_.process_of_rank_.size() &&
           engine_.process_of_rank_[static_cast<std::size_t>(rank)]->last_outage > 0;
  };
  for (Finding& finding : report.findings) {
    if (std::ranges::none_of(finding.ranks, was_told)) continue;
    if (finding.kind == FindingKind::rank_failed) {
      finding.help =
          "a rank that outlives a fault must catch the error, and agree with the others on where "
          "to go on from; if it is meant to fail, allow rank-failed";
    } else if (finding.kind == FindingKind::read_before_wait) {
      finding.notes.emplace_back(
          "a call that fails leaves its output undefined, so write that again before using it");
    }
  }
}

}  // namespace rw::sim

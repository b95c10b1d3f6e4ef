#include "replay/standstill.hpp"

#include <algorithm>
#include <unordered_set>

#include "analysis/findings.hpp"
#include "analysis/stalls.hpp"
#include "engine/hangs.hpp"
#include "replay/latecomers.hpp"

namespace rw::replay {
namespace {

using rankwise::sim::Verdict;
using sim::OpPtr;
using sim::Process;
using sim::Thread;

// Past that, a thread in a plugin's submit is only passing through.
bool is_first_contact(const Step& step) {
  return is_transfer(step.call->kind) ? step.sequence == 0 : step.number <= 1;
}

const Step* first_unfinished(const Trace& trace) {
  const auto found = std::ranges::find(trace.steps, Outcome::unfinished, &Step::outcome);
  return found == trace.steps.end() ? nullptr : &*found;
}

// Where each rank was, by its own record.
std::vector<Finding::Call> whereabouts(const Recording& recording) {
  std::vector<Finding::Call> rows;
  auto trace = recording.traces.begin();
  for (int rank = 0; rank < recording.size; ++rank) {
    if (trace == recording.traces.end() || trace->rank != rank) {
      rows.push_back(row(rank, "no record", {}));
    } else if (const Step* step = first_unfinished(*trace++); step == nullptr) {
      rows.push_back(last_seen(trace[-1]));
    } else {
      const GroupIdentity& group = recording.groups[trace[-1].seats[step->seat].group].identity;
      rows.push_back(call_row(&group, rank, *step->call,
                              is_transfer(step->call->kind) || step->call->bookkeeping
                                  ? "unfinished"
                                  : fmt::format("#{} is unfinished", step->number)));
    }
  }
  fold(rows);
  return rows;
}

// Going on after an error, the engine also says what its model would do next. The real job has
// shown that: its failed calls were waited for, and its mismatched ones may have ended.
void drop_echoes(std::vector<Finding>& findings) {
  std::vector<Finding> kept;
  for (Finding& finding : findings) {
    const bool is_echo = finding.kind == FindingKind::deadlock
                             ? std::ranges::count(kept, finding.calls, &Finding::calls) > 0
                             : finding.kind == FindingKind::never_waited && !kept.empty();
    if (!is_echo) kept.push_back(std::move(finding));
  }
  findings = std::move(kept);
}

class Standstill {
 public:
  Standstill(Player& player, const Recording& recording)
      : player_(player),
        engine_(player.engine()),
        recording_(recording),
        ranks_of_(engine_.processes().size()),
        blocked_threads_(engine_.processes().size()) {
    for (const Runner& runner : player.runners()) {
      ranks_of_[index_of(*runner.thread->process)].push_back(&runner);
    }
  }

  // Each stage is looked at only while those before it have shown no hang.
  sim::Report judge() {
    for (const auto& ranks : ranks_of_) block_threads(ranks);
    const bool is_deadlocked = has_cause();
    for (const auto& ranks : ranks_of_) leave(ranks, is_deadlocked);
    if (!has_cause()) await_all_unfinished();
    std::vector<Finding> late;
    if (!has_cause()) {
      warn_of_cycles();
      late = find_latecomers(player_, recording_, waiting_processes());
    }
    for (const Finding& finding : late) {
      if (finding.severity == Severity::error) engine_.record(finding, sim::Ledger::end_of_time);
    }
    std::erase_if(late, [](const Finding& one) { return one.severity == Severity::error; });
    return report(std::move(late));
  }

 private:
  using Ranks = std::vector<const Runner*>;

  static std::size_t index_of(const Process& process) {
    return static_cast<std::size_t>(process.index);
  }

  static bool have_finished(const Ranks& ranks) {
    return !ranks.empty() && std::ranges::all_of(ranks, &Runner::has_finished);
  }

  // As far as its records show its threads.
  [[nodiscard]] bool is_waiting(const Process& process) const {
    const std::vector<const Thread*>& threads = blocked_threads_[index_of(process)];
    return !threads.empty() &&
           std::ranges::count(threads, Thread::State::running, &Thread::state) == 0;
  }

  [[nodiscard]] sim::MayRun may_run() const {
    return [this](const Process& process) {
      const auto may_act_yet = [](const Runner* runner) { return runner->trace->may_act_yet; };
      return !is_waiting(process) || std::ranges::all_of(ranks_of_[index_of(process)], may_act_yet);
    };
  }

  // Those that only a thread that is not on record could break.
  void warn_of_cycles() {
    const sim::HangGraph graph(engine_.processes(),
                               [this](const Process& process) { return !is_waiting(process); });
    for (Finding& cycle : sim::explain_hangs(graph, engine_.processes())) {
      cycle.severity = Severity::warning;
      cycle.notes.emplace_back(
          "the job was still running, so this is a deadlock unless another thread of one of these "
          "ranks makes the missing call");
      engine_.record(std::move(cycle), sim::Ledger::end_of_time);
      has_open_cycle_ = true;
    }
  }

  [[nodiscard]] bool has_cause() const { return engine_.stopping() || engine_.has_hang(may_run()); }

  // Nothing moves any more, so the threads are put in their last waits directly.
  void block_threads(const Ranks& ranks) {
    if (!have_finished(ranks)) return;
    Process& process = *ranks.front()->thread->process;
    std::unordered_map<std::uint64_t, std::vector<const Fed*>> by_batch;
    for (const Runner* runner : ranks) {
      for (const Fed& fed : runner->unsettled) by_batch[fed.step->batch].push_back(&fed);
    }
    std::vector<const Thread*>& threads = blocked_threads_[index_of(process)];
    for (const Runner* runner : ranks) {
      if (runner->trace->has_busy_thread) threads.push_back(runner->thread);
      for (const Block& block : runner->trace->blocks) {
        Thread& thread = engine_.add_thread(process.index, runner->thread->tag);
        threads.push_back(&thread);
        await(thread, block, by_batch);
      }
    }
  }

  static void await(Thread& thread, const Block& block,
                    std::unordered_map<std::uint64_t, std::vector<const Fed*>>& by_batch) {
    const bool is_contact = block.until == Block::Until::peers_issue;
    std::unordered_set<std::uint64_t> seen;
    for (const std::uint64_t batch : block.batches) {
      if (!seen.insert(batch).second) continue;
      const std::size_t begin = thread.awaited.size();
      for (const Fed* fed : by_batch[batch]) {
        if (fed->op->ended) continue;
        if (is_contact && (!is_first_contact(*fed->step) || fed->op->meeting->all_issued()))
          continue;
        thread.awaited.push_back(fed->op);
      }
      if (block.until != Block::Until::any_ends) continue;
      if (begin == thread.awaited.size()) return thread.awaited.clear();
      thread.choices.push_back({begin, thread.awaited.size()});
    }
    if (thread.awaited.empty()) return;
    if (thread.choices.empty()) thread.choices.push_back({0, thread.awaited.size()});
    thread.state = is_contact ? Thread::State::contacting : Thread::State::waiting;
  }

  // A rank that is killed in a deadlock has not caused it.
  void leave(const Ranks& ranks, bool is_deadlocked) {
    if (!have_finished(ranks)) return;
    const Trace* ended = nullptr;
    std::size_t exited = 0;
    for (const Runner* runner : ranks) {
      const Trace::Fate fate = runner->trace->fate;
      if (fate == Trace::Fate::exited) ++exited;
      if (fate == Trace::Fate::failed || (fate == Trace::Fate::lost && !is_deadlocked)) {
        ended = runner->trace;
      }
    }
    if (exited == ranks.size()) ended = ranks.front()->trace;
    for (const Runner* runner : ranks) close_groups(*runner, ended != nullptr);
    if (ended != nullptr)
      engine_.end_process(ranks.front()->thread->process->index, ended->failure);
  }

  void close_groups(const Runner& runner, bool closes_all) {
    const std::vector<Seat>& seats = runner.trace->seats;
    std::vector<bool> drops_work(seats.size());
    for (const Fed& fed : runner.unsettled) {
      if (!fed.op->ended) drops_work[fed.step->seat] = true;
    }
    for (std::size_t i = 0; i < seats.size(); ++i) {
      if (!closes_all && !seats[i].has_left) continue;
      engine_.handle(*runner.thread, sim::Close{Player::member_of(seats[i]), !drops_work[i]});
    }
  }

  // A call can be stuck for good though no thread is seen to wait for it, as when the host is in
  // cudaStreamSynchronize. And a send that a buffer let past is lost if its receiver has left.
  void await_all_unfinished() {
    const auto await_all = [&](const std::vector<OpPtr>& ops) {
      if (ops.empty()) return;
      Thread& thread = engine_.add_thread(player_.unknown().index, 0);
      thread.awaited.append(ops.data(), ops.data() + ops.size());
      thread.choices.push_back({0, ops.size()});
      thread.state = Thread::State::waiting;
    };
    for (const Runner& runner : player_.runners()) {
      std::vector<OpPtr> ops;
      for (const Fed& fed : runner.unsettled) {
        if (!fed.op->ended) ops.push_back(fed.op);
      }
      await_all(ops);
    }
    for (const OpPtr& op : player_.unanswered()) {
      if (!lacks_one_that_left(*op->meeting)) continue;
      op->ended = false;
      await_all({op});
    }
  }

  bool lacks_one_that_left(const sim::Meeting& meeting) {
    if (!meetings_seen_.insert(&meeting).second) return false;
    for (std::size_t place = 0; place < meeting.ops.size(); ++place) {
      const sim::Member& member = meeting.group->member(meeting.rank_at(place));
      if (!meeting.ops[place] && (member.closed || member.process->ended)) return true;
    }
    return false;
  }

  [[nodiscard]] std::vector<bool> waiting_processes() const {
    std::vector<bool> waits;
    for (const Process& process : engine_.processes()) waits.push_back(is_waiting(process));
    return waits;
  }

  // Why calls that were unfinished have led to no finding.
  [[nodiscard]] std::string explain_unfinished() const {
    bool has_matched = false;
    for (const Runner& runner : player_.runners()) {
      for (const Step& step : runner.trace->steps) {
        if (step.outcome != Outcome::unfinished) continue;
        if (!step.is_fed) return "the records do not show what some unfinished calls wait for";
        has_matched = true;
      }
      for (const Fed& fed : runner.unsettled) {
        if (!fed.op->ended) return "the records do not show what some unfinished calls wait for";
      }
    }
    if (!has_matched) return {};
    return "the unfinished calls all match: either they were still under way, or a device, the "
           "network or a peer that was late or lost stopped them";
  }

  sim::Report report(std::vector<Finding> late) {
    std::vector<std::string> doubts = recording_.doubts;
    const std::string unexplained =
        late.empty() && !has_open_cycle_
            ? explain_unfinished()
            : "the records do not show whether the ranks that are waited for would have come";
    if (!unexplained.empty()) doubts.insert(doubts.begin(), unexplained);

    sim::Report report = engine_.finish(may_run());
    drop_echoes(report.findings);
    if (report.verdict != Verdict::bug) {
      if (late.empty() && !has_open_cycle_ && !recording_.at_timeout.empty()) {
        late.push_back(make_finding(FindingKind::missing_rank, recording_.at_timeout, {}));
        late.back().severity = Severity::warning;
        late.back().help = "a rank that came too late was slow, stopped or cut off: see its log";
      }
      const bool is_complete = recording_.problems.empty() && recording_.size > 0 &&
                               std::ssize(recording_.traces) == recording_.size;
      if (!doubts.empty() || !is_complete) report.verdict = Verdict::inconclusive;
      report.findings.insert(report.findings.end(), late.begin(), late.end());
      report.notes.insert(report.notes.end(), doubts.begin(), doubts.end());
    }
    if (report.verdict == Verdict::inconclusive) report.waiting = whereabouts(recording_);
    for (const auto* words : {&recording_.problems, &recording_.notes}) {
      report.notes.insert(report.notes.end(), words->begin(), words->end());
    }
    return report;
  }

  Player& player_;
  sim::Engine& engine_;
  const Recording& recording_;
  std::vector<Ranks> ranks_of_;                              // each process
  std::vector<std::vector<const Thread*>> blocked_threads_;  // of each process, by its record
  std::unordered_set<const sim::Meeting*> meetings_seen_;
  bool has_open_cycle_ = false;
};

}  // namespace

sim::Report judge(Player& player, const Recording& recording) {
  return Standstill(player, recording).judge();
}

}  // namespace rw::replay

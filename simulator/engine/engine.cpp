// The lives of processes and threads, and the end of a run.
#include "engine/engine.hpp"

#include "engine/buffering.hpp"
#include "engine/chooser.hpp"
#include "engine/hangs.hpp"
#include "engine/journal.hpp"
#include "faults/faults.hpp"

namespace rw::sim {

using rankwise::sim::Verdict;

Engine::Engine(const Options& options, const std::vector<int>& nodes)
    : ledger_(options), stop_after_(options.stop_after), processes_(nodes.size()) {
  report_.ranks = static_cast<int>(nodes.size());
  report_.model = options.model;
  report_.seed = options.seed;
  if (options.timeline) journal_ = std::make_unique<Journal>(options.keep_going);
  if (!options.faults.empty()) faults_ = std::make_unique<Faults>(*this, options.faults);
  // Or the limit would cut off the recovery that a fault is there to test.
  if (faults_ && stop_after_ != 0) stop_after_ += std::min(faults_->last_operation(), ~stop_after_);
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    processes_[i].index = processes_[i].first_rank = static_cast<int>(i);
    processes_[i].node = nodes[i];
  }
}

// Cuts the links between operations, or a long chain of them would be freed recursively.
Engine::~Engine() {
  const auto unlink = [](std::span<const OpPtr> ops) {
    for (const OpPtr& op : ops) {
      if (!op) continue;
      op->after.clear();
      op->sources.clear();
    }
  };
  for (const Process& process : processes_) unlink(process.pending);
  for (const Meeting& meeting : held_) unlink(meeting.ops);
  for (const auto& [id, group] : groups_) {
    for (const Meeting& meeting : group.meetings) unlink(meeting.ops);
  }
}

Thread& Engine::add_thread(int process, std::size_t tag) {
  Process& owner = processes_.at(static_cast<std::size_t>(process));
  Thread& thread = owner.threads.emplace_back();
  thread.process = &owner;
  thread.tag = tag;
  return thread;
}

void Engine::remove_thread(Thread& thread) {
  if (thread.state == Thread::State::running) std::erase(woken_, &thread);
  thread.process->threads.remove_if([&](const Thread& other) { return &other == &thread; });
}

void Engine::handle(Thread& thread, Request&& request) {
  const Asking asking(*this, thread);
  std::visit([&](auto& kind) { this->on(thread, kind); }, request);
  while (!held_.empty()) release_next();
}

void Engine::on(Thread& thread, Complain& request) {
  if (ledger_.record(std::move(request.finding), thread.clock))
    thread.state = Thread::State::halted;
}

void Engine::on(Thread& thread, LastWords& request) {
  thread.process->last_words = std::move(request);
}

void Engine::reset_process(int process) {
  Process& owner = processes_.at(static_cast<std::size_t>(process));
  while (!owner.pending.empty()) {
    const MemberId member = owner.pending.front()->member;
    close_member(groups_.at(member.group), member.rank, false);
  }
  owner.streams.clear();
}

void Engine::end_process(int process, const std::string& failure) {
  Process& owner = processes_.at(static_cast<std::size_t>(process));
  reset_process(process);
  owner.ended = true;
  if (std::exchange(owner.joining, std::nullopt)) --joining_;
  if (failure.empty()) return;
  owner.failed = true;
  owner.dropped_work.reset();  // the failure is why
  const LastWords& words = owner.last_words;
  Finding::Call where = last_seen(owner, "failed");
  if (words.site.file != nullptr) {
    where = {where.ranks, where.op, words.site.file, static_cast<int>(words.site.line), {}};
  }
  ledger_.record(make_finding(FindingKind::rank_failed, words.cause.empty() ? failure : words.cause,
                              {std::move(where)}),
                 owner.clock + 1);
}

bool Engine::hurry_faults(bool passes_time) {
  if (!faults_ || stopping() || report_.stopped_early) return false;
  const bool any_moved = passes_time ? faults_->advance(std::nullopt) : faults_->spread_news();
  if (any_moved) report_.repeatable = false;
  return any_moved;
}

std::vector<int> Engine::take_struck() {
  return faults_ ? faults_->take_struck() : std::vector<int>();
}

bool Engine::has_hang(const MayRun& may_run) const {
  if (chooser_ && !unweighed_buffering().empty()) return false;
  return !HangGraph(processes_, may_run).stuck_threads().empty();
}

// What can be judged only once the ranks have gone as far as they will.
void Engine::record_leftovers() {
  for (Process& process : processes_) {
    if (!process.dropped_work) continue;
    ledger_.record(std::move(process.dropped_work->first), process.dropped_work->second);
  }
  std::vector<const Meeting*> unfinished;
  std::unordered_map<const Meeting*, Time> times;
  for (const auto& [id, group] : groups_) {
    // A collective comes after those before it, even if only ranks that were early have issued it.
    Time latest = group.matched_time;
    for (const Meeting& meeting : group.meetings) {
      if (meeting.all_issued()) continue;
      unfinished.push_back(&meeting);
      if (!meeting.is_transfer) times[&meeting] = latest = std::max(meeting.issue_time, latest + 1);
    }
  }
  sort_meetings(unfinished);
  for (const Meeting* meeting : unfinished) {
    Effect effect = Effect::hangs;
    if (auto lost = explain_unreceived(*meeting)) {
      ledger_.record(std::move(*lost), Ledger::end_of_time);
    } else if (auto mismatch =
                   meeting->is_transfer ? std::nullopt : find_mismatch(*meeting, calls_, effect)) {
      ledger_.record(std::move(*mismatch), times.at(meeting));
    }
  }
}

Report Engine::finish(const MayRun& may_run, const std::string& limit) {
  record_leftovers();
  const HangGraph graph(processes_, may_run);
  std::vector<Finding> hangs = explain_hangs(graph, processes_);
  if (!ledger_.stopping()) note_buffering(hangs, processes_, may_run);
  for (Finding& finding : hangs) ledger_.record(std::move(finding), Ledger::end_of_time);
  Report report = report_;
  if (journal_) report.timeline = journal_->close(processes_);
  if (chooser_) report.choices = chooser_->words();
  report.model = strictest_model_.value_or(report.model);
  for (const std::uint64_t count : operations_of_rank_) {
    report.operations = std::max(report.operations, count);
  }
  ledger_.list(report);
  if (faults_) faults_->describe(report);
  if (report.verdict == Verdict::bug) return report;

  std::string reason = limit;
  if (reason.empty() && !graph.stuck_threads().empty())
    reason = "the program hangs, which was waived";
  if (!reason.empty()) {
    report.verdict = Verdict::inconclusive;
    report.notes.insert(report.notes.begin(), reason);
    report.waiting = whereabouts(processes_);
  }
  return report;
}

}  // namespace rw::sim

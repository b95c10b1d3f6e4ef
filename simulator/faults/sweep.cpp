#include "faults/sweep.hpp"

#include <algorithm>
#include <set>

#include "engine/merging.hpp"
#include "faults/spec.hpp"
#include "launch/layout.hpp"
#include "search/in_order.hpp"
#include "support/failure.hpp"
#include "support/text.hpp"

namespace rw::sim {
namespace {

using rankwise::sim::Options;
using rankwise::sim::Report;
using rankwise::sim::Verdict;

bool has_struck(const Report& report, const Fault& fault) {
  return std::ranges::count(report.faults, fault.text(), &rankwise::Finding::Call::op) > 0;
}

bool severs_nothing(const Report& report, const Fault& fault) {
  return std::ranges::count(report.notes, idle_cut_note(fault)) > 0;
}

// A run that tested nothing of what was asked for must not pass for clean.
void note_unstruck(Report& report, const Fault& fault) {
  if (report.verdict == Verdict::bug) return;
  report.verdict = Verdict::inconclusive;
  if (severs_nothing(report, fault)) return;
  const std::string reason =
      fault.rank >= report.ranks
          ? "the job has " + counted(static_cast<std::uint64_t>(report.ranks), "rank")
          : fmt::format(
                "{} got as far as that operation",
                fault.rank == Fault::each ? "no rank" : fmt::format("rank {} never", fault.rank));
  report.notes.push_back(fmt::format("the fault {} was not injected, as {}", fault.text(), reason));
}

// Those that a pattern stands for, earliest operation first. An index counts as a mixed number.
class Candidates {
 public:
  Candidates(const Fault& pattern, const Report& baseline)
      : pattern_(pattern),
        forms_(pattern.operation == Fault::each && !pattern.midway &&
                       pattern.kind != Fault::Kind::delay
                   ? 2
                   : 1),
        peers_(pattern.peer == Fault::each ? baseline.ranks : 1),
        ranks_(pattern.rank == Fault::each ? baseline.ranks : 1),
        operations_(
            pattern.operation == Fault::each ? static_cast<std::int64_t>(baseline.operations) : 1) {
  }

  [[nodiscard]] std::int64_t count() const { return forms_ * peers_ * ranks_ * operations_; }

  std::optional<Fault> next() {
    while (index_ < count()) {
      std::int64_t rest = index_++;
      const auto digit = [&](std::int64_t base) { return std::exchange(rest, rest / base) % base; };
      Fault fault = pattern_;
      if (digit(forms_) == 1) fault.midway = true;
      if (const auto peer = digit(peers_); fault.peer == Fault::each) fault.peer = peer;
      if (const auto rank = digit(ranks_); fault.rank == Fault::each) fault.rank = rank;
      if (fault.operation == Fault::each) fault.operation = rest + 1;
      if (fault.peer != fault.rank && !is_exhausted(fault.rank)) return fault;
    }
    return std::nullopt;
  }

  /// For a rank that has no more operations.
  void exhaust(std::int64_t rank) { exhausted_.insert(rank); }
  [[nodiscard]] bool is_exhausted(std::int64_t rank) const { return exhausted_.contains(rank); }

 private:
  Fault pattern_;
  std::int64_t forms_;  // before the operation, and midway through it
  std::int64_t peers_;
  std::int64_t ranks_;
  std::int64_t operations_;
  std::int64_t index_ = 0;
  std::set<std::int64_t> exhausted_;
};

void add_survival(Report& total, const Report& run) {
  add_clean_run(total, run);
  total.schedules += run.schedules;
  total.exhausted = total.exhausted && run.exhausted;
}

Swept sweep(const Options& options, std::size_t place, const Fault& pattern,
            const SweepHost& host) {
  Options plain = options;
  plain.faults.erase(plain.faults.begin() + static_cast<std::ptrdiff_t>(place));
  Swept swept{host.run(plain, host.workers), plain.faults};
  if (swept.outcome.report.verdict != Verdict::clean) {
    swept.outcome.report.notes.push_back(fmt::format(
        "the sweep of {} did not begin, as the run without it ends this way", pattern.text()));
    return swept;
  }
  swept.faults = options.faults;

  const auto options_with = [&](const Fault& fault) {
    Options faulty = options;
    faulty.faults[place] = fault.text();
    return faulty;
  };
  Candidates candidates(pattern, swept.outcome.report);
  std::uint64_t tried = 0;
  bool has_idle_cut = false;
  run_in_order(
      host.workers, [&] { return candidates.next(); },
      [&](const Fault& fault, int) { return host.run(options_with(fault), 1); },
      [&](const Fault& fault, Outcome&& outcome) {
        if (candidates.is_exhausted(fault.rank)) return true;
        if (outcome.report.verdict != Verdict::clean) {
          ++tried;
          swept = {std::move(outcome), options_with(fault).faults};
          return false;
        }
        if (severs_nothing(outcome.report, fault)) {
          has_idle_cut = true;
          return true;
        }
        if (!has_struck(outcome.report, fault)) {
          candidates.exhaust(fault.rank);
          return true;
        }
        add_survival(swept.outcome.report, outcome.report);
        ++tried;
        if (host.progress) host.progress(tried, static_cast<std::uint64_t>(candidates.count()));
        return true;
      });
  swept.outcome.report.faults_tried = tried;
  if (tried == 0 && has_idle_cut) swept.outcome.report.notes.push_back(idle_cut_note(pattern));
  if (tried == 0) note_unstruck(swept.outcome.report, pattern);
  return swept;
}

}  // namespace

bool wants_sweep(const Options& options, int ranks) {
  const bool sweeps =
      std::ranges::any_of(parse_faults(options.faults, ranks), &Fault::has_wildcard);
  if (sweeps && !options.schedule.empty()) {
    fail(
        RW_ERROR_INVALID_ARGUMENT,
        "a schedule repeats one run, so its faults cannot have a *; give those of its replay line");
  }
  return sweeps;
}

Swept run_with_faults(const Options& options, const SweepHost& host) {
  const std::vector<Fault> faults = parse_faults(options.faults, most_ranks);
  const auto pattern = std::ranges::find_if(faults, &Fault::has_wildcard);
  Swept swept =
      pattern == faults.end()
          ? Swept{host.run(options, host.workers), options.faults}
          : sweep(options, static_cast<std::size_t>(pattern - faults.begin()), *pattern, host);
  Report& report = swept.outcome.report;
  for (const Fault& fault : faults) {
    if (!fault.has_wildcard() && !has_struck(report, fault)) note_unstruck(report, fault);
  }
  return swept;
}

}  // namespace rw::sim

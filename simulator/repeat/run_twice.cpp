#include "repeat/run_twice.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <set>

#include "engine/ledger.hpp"
#include "engine/merging.hpp"
#include "repeat/differences.hpp"

namespace rw::sim {
namespace {

using rankwise::sim::Options;
using rankwise::sim::Report;
using rankwise::sim::Verdict;
using Entry = Transcript::Entry;

// A mark is a NaN or a large integer. Beside it, zero is false and below most values, and the other
// is above most values of every floating-point type.
constexpr std::array fillings{0x00, 0x7B};

// A program that tosses a coin gets through these by chance about once in a thousand times.
constexpr int confirmations = 4;

struct Run {
  Filling filling;
  Outcome outcome;
  Transcript transcript;

  [[nodiscard]] bool is_clean() const { return outcome.report.verdict == Verdict::clean; }
};

// Ends the check early, with the report complete.
struct Settled {};

// What seems to change with one filling.
struct Suspicion {
  enum class Kind : std::uint8_t { input, call, ending };

  Kind kind = Kind::input;
  const Run* refilled = nullptr;
  std::vector<Spot> spots{};  // the first, and the same on other ranks; none for an ending
  std::optional<Dependence> dependence{};
  Severity severity = Severity::error;
};

std::string describe(const Filling& filling) {
  if (!filling.is_set()) return "marks";
  return filling.byte == 0 ? "zeros" : fmt::format("bytes of 0x{:X}", filling.byte);
}

std::string describe(const Spot& spot, const Entry& entry) {
  return fmt::format("rank {}'s {} at {}", spot.speaker.second, entry.call.name(),
                     rw::describe(entry.call.site));
}

void add_rows(std::vector<Finding::Call>& rows, std::span<const Spot> spots, const Run& run,
              const std::string& label) {
  for (const Spot& spot : spots) {
    const Entry* entry = spot.in(run.transcript);
    if (entry == nullptr) {
      rows.push_back(row(spot.speaker.second, "ended", {}, label + ": no further call"));
      continue;
    }
    std::string& detail = rows.emplace_back(row(spot.speaker.second, entry->call)).detail;
    if (is_transfer(entry->call.kind)) detail += fmt::format(", peer {}", entry->call.peer);
    detail = fmt::format("{}: {}{}group \"{}\"", label, detail, detail.empty() ? "" : ", ",
                         entry->group_name);
  }
}

// Those that differ no later than the first does.
std::vector<Spot> earliest_of(std::vector<Spot> spots) {
  const Spot first = spots.front();
  std::erase_if(spots, [&](const Spot& spot) {
    return spot.time != first.time || spot.speaker.first != first.speaker.first;
  });
  return spots;
}

class Check {
 public:
  Check(const Options& options, const Schedule* schedule,
        const std::function<Outcome(const Trial&)>& run)
      : options_(options), schedule_(schedule), run_(run) {}

  Outcome carry_out() {
    marked_ = run({});
    if (!marked_.is_clean() || marked_.outcome.interrupted) return std::move(marked_.outcome);
    try {
      repeat(marked_);
      for (const int byte : fillings) refilled_.push_back(run_again({byte}));
      const bool is_to_blame = blame_the_filling();
      note_blind_spots();
      if (!is_to_blame && !first_varying_ && !first_unkept_) {
        report().notes.emplace_back(
            "run again, also with other contents in fresh memory, it made the same calls and "
            "computed the same inputs");
      }
    } catch (const Settled&) {
      // The report says why.
    }
    return std::move(marked_.outcome);
  }

 private:
  Report& report() { return marked_.outcome.report; }

  [[nodiscard]] Run run(const Filling& filling) const {
    Run made{filling, {}, {}};
    made.outcome = run_({schedule_, filling, &made.transcript});
    made.transcript.close();
    return made;
  }

  Run run_again(const Filling& filling) {
    Run made = run(filling);
    if (!made.outcome.interrupted) return made;
    marked_.outcome = std::move(made.outcome);
    report().notes.push_back(
        fmt::format("the first run was clean, and this was another, with {} in fresh memory",
                    describe(filling)));
    throw Settled();
  }

  // Whatever differs between runs that were started alike is not the filling's doing.
  void repeat(Run& earlier) {
    Filling filling = earlier.filling;
    filling.lists_allocators = filling.is_set() && earlier.transcript.allocators.empty();
    Run later = run_again(filling);
    const std::vector<Spot> spots = different_calls(earlier.transcript, later.transcript);
    // Ranks that an error stops need not stop at the same calls.
    const bool both_fail = !earlier.is_clean() && !later.is_clean();
    if (!both_fail && (!spots.empty() || earlier.is_clean() != later.is_clean())) {
      report_nondeterminism(spots, earlier, later);
    }
    for (const Spot& spot : different_inputs(earlier.transcript, later.transcript)) {
      earlier.transcript.speakers[spot.speaker].entries[spot.index].varies = true;
      if (!first_varying_ || spot < *first_varying_) first_varying_ = spot;
    }
    if (filling.lists_allocators) earlier.transcript.allocators = later.transcript.allocators;
  }

  [[noreturn]] void report_nondeterminism(const std::vector<Spot>& spots, const Run& earlier,
                                          const Run& later) {
    const Run& worse = later.is_clean() ? earlier : later;
    if (worse.is_clean() &&
        !(earlier.outcome.report.repeatable && worse.outcome.report.repeatable)) {
      report().verdict = Verdict::inconclusive;
      report().repeatable = false;
      report().notes.emplace_back("two runs made different calls, which the clock may have caused");
      throw Settled();
    }
    std::vector<Finding::Call> rows;
    std::string message = "two runs with the same seed end differently";
    if (!spots.empty()) {
      add_rows(rows, earliest_of(spots), earlier, "one run");
      add_rows(rows, earliest_of(spots), later, "another");
      message = fmt::format("two runs with the same seed make different calls, after {} alike",
                            calls_before(spots.front(), earlier));
    }
    Finding finding = make_finding(FindingKind::nondeterminism, message, std::move(rows));
    add_failure(finding, worse, "one of them");
    record(std::move(finding));
    report().notes.emplace_back("as the calls vary, never-written memory was not looked for again");
    throw Settled();
  }

  static std::string calls_before(const Spot& spot, const Run& run) {
    const auto calls = run.transcript.speakers.find(spot.speaker);
    std::uint64_t count = 0;
    for (std::size_t index = 0; index < spot.index; ++index) {
      count += calls->second.entries[index].call.bookkeeping ? 0 : 1;
    }
    return counted(count, "call");
  }

  static void add_failure(Finding& finding, const Run& run, const std::string& subject) {
    const Report& failed = run.outcome.report;
    if (failed.verdict != Verdict::bug) {
      if (!run.is_clean()) finding.notes.push_back(subject + " was inconclusive");
      return;
    }
    const Finding& first = failed.findings.front();
    finding.notes.push_back(
        fmt::format("{} ended in {}: {}", subject, to_string(first.kind), first.message));
    if (!finding.calls.empty()) return;
    finding.calls = first.calls;
    refold(finding);
  }

  // False if it is waived.
  bool record(Finding finding) {
    Ledger ledger(options_);
    ledger.record(std::move(finding), 0);
    Report added;
    ledger.list(added);
    Report& whole = report();
    whole.verdict = added.verdict;
    const auto place =
        added.verdict == Verdict::bug ? whole.findings.begin() : whole.findings.end();
    whole.findings.insert(place, added.findings.begin(), added.findings.end());
    add_used_waivers(whole, added);
    return !added.findings.empty();
  }

  // False if nothing follows it.
  bool blame_the_filling() {
    std::array<int, fillings.size()> confirmed{};
    while (const std::optional<Suspicion> suspicion = suspect()) {
      const auto which = static_cast<std::size_t>(suspicion->refilled - refilled_.data());
      if (confirmed.at(which)++ >= confirmations) {
        // Once the calls or the ending differ, nothing later can be compared.
        if (record(explain(*suspicion)) || suspicion->kind != Suspicion::Kind::input ||
            marked_.outcome.interrupted) {
          return true;
        }
        waived_.insert(rw::describe(suspicion->spots[0].in(marked_.transcript)->call.site));
        continue;
      }
      repeat(marked_);
      repeat(refilled_[which]);
    }
    return !waived_.empty();
  }

  // The earliest error, or else the earliest warning.
  std::optional<Suspicion> suspect() {
    std::optional<Suspicion> found;
    const auto rank_of = [](const Suspicion& one) {
      return std::tuple(one.severity, one.spots.empty(), one.spots.empty() ? Spot() : one.spots[0]);
    };
    const auto consider = [&](Suspicion one) {
      if (!found || rank_of(one) < rank_of(*found)) found = std::move(one);
    };
    for (const Run& other : refilled_) {
      for (const Spot& spot : different_inputs(marked_.transcript, other.transcript)) {
        if (found && found->severity == Severity::error && !found->spots.empty() &&
            found->spots[0] < spot) {
          break;
        }
        if (auto one = suspect_input(spot, other)) consider(std::move(*one));
      }
      std::vector<Spot> calls = different_calls(marked_.transcript, other.transcript);
      if (!other.is_clean()) {
        // That a failure stops ranks early is not its cause.
        std::erase_if(calls, [&](const Spot& spot) { return !spot.in(other.transcript); });
        consider({Suspicion::Kind::ending, &other});
      }
      if (!calls.empty()) consider({Suspicion::Kind::call, &other, earliest_of(calls)});
    }
    return found;
  }

  std::optional<Suspicion> suspect_input(const Spot& spot, const Run& differing) {
    const Entry& entry = *spot.in(marked_.transcript);
    if (!waived_.empty() && waived_.contains(rw::describe(entry.call.site))) return std::nullopt;
    std::vector<Refilled> others;
    for (const Run& run : refilled_) {
      const Entry* other = spot.in(run.transcript);
      if (!are_same_call(&entry, other)) continue;
      if (other->varies) return std::nullopt;
      others.push_back({other, static_cast<std::byte>(run.filling.byte)});
    }
    Suspicion found{Suspicion::Kind::input, &differing, {spot}, dependence_of(entry, others)};
    if (reduces(entry.call.kind)) return found;
    if (!found.dependence) {
      if (!first_unkept_ || spot < *first_unkept_) first_unkept_ = spot;
      return std::nullopt;
    }
    const Dependence& dependence = *found.dependence;
    if (dependence.computed == 0) return std::nullopt;
    // Padding may have been converted along with the data, and a structure's may be anything.
    if (dependence.computed + dependence.moved < dependence.elements ||
        entry.call.type.dtype == RW_OPAQUE) {
      found.severity = Severity::warning;
    }
    return found;
  }

  Finding explain(const Suspicion& suspicion) {
    const Run& other = *suspicion.refilled;
    const std::string with = "with " + describe(other.filling);
    std::vector<Finding::Call> rows;
    std::string message = "whether the program succeeds depends on never-written memory";
    if (suspicion.kind == Suspicion::Kind::call) {
      add_rows(rows, suspicion.spots, marked_, "with marks");
      add_rows(rows, suspicion.spots, other, with);
      message = "which call comes next depends on never-written memory";
    } else if (suspicion.kind == Suspicion::Kind::input) {
      const Call& call = suspicion.spots[0].in(marked_.transcript)->call;
      rows = rows_like(suspicion.spots[0], other);
      message = fmt::format("the input of {} depends on never-written memory", call.name());
    }
    Finding finding = make_finding(FindingKind::uninitialized_data, message, std::move(rows));
    finding.severity = suspicion.severity;
    finding.notes.push_back(
        fmt::format("it was the same in {} runs, and another in each of {} runs {} in fresh memory",
                    confirmations + 2, confirmations + 1, with));
    if (const auto& dependence = suspicion.dependence) {
      finding.notes.push_back(fmt::format("on rank {}, {} of {} change{}, from element {} on",
                                          suspicion.spots[0].speaker.second, dependence->computed,
                                          counted(dependence->elements, "element"),
                                          dependence->computed == 1 ? "s" : "", dependence->first));
    }
    if (finding.severity == Severity::warning) {
      finding.notes.emplace_back("that does no harm if it is padding that no rank uses");
    }
    add_failure(finding, other, "the run " + with);
    finding.help = "write the memory before it is first read, for instance with zeros";
    finding.origin = find_origin(suspicion);
    return finding;
  }

  // The call, and the same one of other ranks if their inputs differ too.
  std::vector<Finding::Call> rows_like(const Spot& first, const Run& other) {
    const Call& call = first.in(marked_.transcript)->call;
    std::vector<Finding::Call> rows;
    for (const Spot& spot : different_inputs(marked_.transcript, other.transcript)) {
      if (spot.speaker.first != first.speaker.first || spot.index != first.index) continue;
      const Call& theirs = spot.in(marked_.transcript)->call;
      if (theirs.is_repeated_by(call) && suspect_input(spot, other)) {
        rows.push_back(row(spot.speaker.second, theirs));
      }
    }
    return rows;
  }

  // Halves the allocators that get the filling, for as long as that keeps the difference.
  std::optional<Finding::Origin> find_origin(const Suspicion& suspicion) {
    const auto& allocators = suspicion.refilled->transcript.allocators;
    std::vector<AllocatorKey> all;
    all.reserve(allocators.size());
    for (const auto& [key, sites] : allocators) all.push_back(key);
    std::span<const AllocatorKey> keys = all;
    bool is_shown = false;
    while (keys.size() > 1 && !marked_.outcome.interrupted) {
      const std::size_t half = keys.size() / 2;
      is_shown = shows(suspicion, keys.first(half));
      keys = is_shown ? keys.first(half) : keys.subspan(half);
    }
    if (keys.size() != 1 || !(is_shown || shows(suspicion, keys))) return std::nullopt;
    return origin_among(allocators.at(keys[0]), suspicion);
  }

  bool shows(const Suspicion& suspicion, std::span<const AllocatorKey> keys) {
    const Run partly = run({suspicion.refilled->filling.byte, keys.front(), keys.back()});
    marked_.outcome.interrupted = partly.outcome.interrupted;
    if (partly.outcome.interrupted) return false;
    if (suspicion.kind == Suspicion::Kind::ending) return !partly.is_clean();
    const Entry* usual = suspicion.spots[0].in(marked_.transcript);
    const Entry* now = suspicion.spots[0].in(partly.transcript);
    if (suspicion.kind == Suspicion::Kind::call) return !are_same_call(usual, now);
    if (!are_same_call(usual, now)) return false;
    return suspicion.dependence ? differ_in_element(*usual, *now, suspicion.dependence->first)
                                : usual->digest != now->digest;
  }

  // `sites` are by process. The rank of the call is preferred.
  [[nodiscard]] std::optional<Finding::Origin> origin_among(
      const std::multimap<int, rw_site>& sites, const Suspicion& suspicion) const {
    const rw_site site = sites.begin()->second;
    const auto is_elsewhere = [&](const auto& other) {
      return other.second.line != site.line || or_empty(other.second.file) != site.file;
    };
    if (std::ranges::any_of(sites, is_elsewhere)) return std::nullopt;
    std::optional<int> rank;
    for (const auto& [speaker, calls] : marked_.transcript.speakers) {
      const bool is_preferred = !suspicion.spots.empty() && speaker == suspicion.spots[0].speaker;
      if (sites.contains(calls.process) && (!rank || is_preferred)) rank = speaker.second;
    }
    return Finding::Origin{rank.value_or(sites.begin()->first), site.file,
                           static_cast<int>(site.line)};
  }

  void note_blind_spots() {
    const auto name = [&](const Spot& spot) {
      const Entry* entry = spot.in(marked_.transcript);
      return entry != nullptr ? describe(spot, *entry) : "a call that other fillings lead to";
    };
    if (first_varying_) {
      report().notes.push_back(fmt::format(
          "some inputs differ from run to run, first that of {}, so it is not known whether those "
          "depend on never-written memory",
          name(*first_varying_)));
    }
    if (first_unkept_) {
      report().notes.push_back(fmt::format(
          "some inputs change with the contents of fresh memory, first that of {}, but were too "
          "much to keep, so it is not known whether that is only padding",
          name(*first_unkept_)));
    }
  }

  const Options& options_;
  const Schedule* schedule_;
  const std::function<Outcome(const Trial&)>& run_;
  Run marked_;
  std::vector<Run> refilled_;     // one for each of `fillings`
  std::set<std::string> waived_;  // the lines of calls
  std::optional<Spot> first_varying_;
  std::optional<Spot> first_unkept_;
};

}  // namespace

Outcome run_and_repeat(const Options& options, const Schedule* schedule,
                       const std::function<Outcome(const Trial&)>& run) {
  return options.run_twice ? Check(options, schedule, run).carry_out() : run({schedule});
}

}  // namespace rw::sim

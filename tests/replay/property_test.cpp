// Generated programs are simulated, and what each rank did becomes its record.
#include <doctest/doctest.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <map>

#include "engine/timeline.hpp"
#include "replay/jobs.hpp"
#include "simulator/generated/program.hpp"

namespace {

using namespace rankwise;
using generated::Program;
using generated::Random;
using sim::Timeline;
using test::Rank;

constexpr std::uint64_t at_the_end = ~std::uint64_t{0};

std::uint64_t seeds() {
  const char* asked = std::getenv("PROPERTY_SEEDS");
  return std::max(asked == nullptr ? 0 : std::stoull(asked), 150ULL);
}

sim::Report simulate(Program program) {
  program.options.timeline = true;
  return sim::run(program.options, [&](Communicator& comm) { generated::perform(program, comm); });
}

// The record of a rank as it was just after its call at the logical time `now`.
Rank record_of(const sim::Report& run, int rank, std::uint64_t now = at_the_end) {
  const Timeline::Track& track = run.timeline->tracks[rank];
  Rank record(rank, run.ranks, std::string(to_string(run.model)));
  for (const Timeline::Track& any : run.timeline->tracks) {
    for (const Timeline::Step& step : any.steps) {
      const std::vector<std::int32_t>& members = step.group->world_ranks;
      if (members.empty() || std::ranges::count(members, rank) == 1) record.in(*step.group);
    }
  }
  rw::record::Wait wait;
  std::uint64_t last_issued = 0;
  std::uint64_t end_of_latest = 0;  // of the batch that was issued `now`
  for (const Timeline::Step& step : track.steps) {
    if (step.issued > now) {
      if (step.issued < end_of_latest) wait.batches.clear();  // it went on without waiting
      break;
    }
    record.in(*step.group).call(step.call, std::exchange(last_issued, step.issued) == step.issued);
    if (step.state == Timeline::State::done && step.ended <= now) continue;
    record.pending();
    const std::uint64_t batch = record.history.events.back().batch;
    if (step.issued == now) {
      wait.batches = {batch};
      end_of_latest = std::max(end_of_latest, step.ended);
    }
    if (now == at_the_end && step.state == Timeline::State::awaited) wait.batches.push_back(batch);
  }
  wait.after = record.history.events.size() + 1;
  if (!wait.batches.empty()) record.history.waits.push_back(wait);
  if (now != at_the_end) return record;
  if (!track.ended) return record.end(test::Ending::Kind::signalled, SIGTERM);
  record.exit();
  return record;
}

std::vector<Rank> records_of(const sim::Report& run) {
  std::vector<Rank> job;
  for (int rank = 0; rank < run.ranks; ++rank) job.push_back(record_of(run, rank));
  return job;
}

std::vector<Rank> wrapped(std::vector<Rank> job, Random& random) {
  for (Rank& rank : job) rank.wrap(random.between(1, 12));
  return job;
}

// The rows of calls that are at fault, without those that say where another rank was last seen.
std::vector<Finding::Call> culprits(const Finding& finding) {
  std::vector<Finding::Call> rows = finding.calls;
  std::erase_if(rows, [](const Finding::Call& row) {
    return row.op == "ended" || row.op == "left the group" || row.detail.starts_with("earlier");
  });
  return rows;
}

bool has_same_finding(const sim::Report& replayed, const sim::Report& run) {
  if (replayed.verdict != sim::Verdict::bug) return false;
  const Finding& ours = replayed.findings.front();
  const Finding& theirs = run.findings.front();
  return ours.kind == theirs.kind && ours.message == theirs.message &&
         culprits(ours) == culprits(theirs);
}

}  // namespace

TEST_CASE("the records of a correct program are clean, and show no bug whenever they are taken") {
  for (std::uint64_t seed = 0; seed < seeds(); ++seed) {
    const sim::Report run = simulate(generated::correct_program(seed));
    Random random(seed);
    const std::vector<Rank> job = records_of(run);
    const auto check = [&](const sim::Report& replayed, bool is_complete) {
      INFO("seed ", seed, replayed);
      CHECK((is_complete ? replayed == sim::Verdict::clean : replayed != sim::Verdict::bug));
    };
    check(test::replay(job), true);
    check(test::replay(wrapped(job, random)), true);
    CHECK(test::replay(job, {random.below(job.size())}) == sim::Verdict::inconclusive);
    for (int attempt = 0; attempt < 6; ++attempt) {
      std::vector<Rank> skewed;
      for (int rank = 0; rank < run.ranks; ++rank) {
        const auto& steps = run.timeline->tracks[rank].steps;
        const bool has_ended = steps.empty() || random.one_in(5);
        skewed.push_back(record_of(
            run, rank, has_ended ? at_the_end : steps[random.below(steps.size())].issued));
      }
      check(test::replay(attempt % 2 == 0 ? skewed : wrapped(skewed, random)), false);
    }
  }
}

TEST_CASE("replay gives the simulator's finding, also from wrapped rings") {
  using enum FindingKind;
  std::map<FindingKind, int> planted;
  int lost_by_wrapping = 0;
  for (std::uint64_t seed = 0; seed < seeds(); ++seed) {
    const Program correct = generated::correct_program(seed);
    Random random(seed);
    for (const FindingKind kind :
         {deadlock, missing_rank, unmatched_p2p, op_mismatch, count_mismatch, dtype_mismatch,
          shape_mismatch, root_mismatch, reduce_op_mismatch, label_mismatch, group_mismatch}) {
      Program program = correct;
      if (!generated::plant(kind, program, random)) continue;
      ++planted[kind];
      const sim::Report run = simulate(program);
      const std::vector<Rank> job = records_of(run);
      const sim::Report whole = test::replay(job);
      const sim::Report latest = test::replay(wrapped(job, random));
      const sim::Report partial = test::replay(job, {random.below(job.size())});
      INFO("seed ", seed, run, whole, latest, partial);
      CHECK(has_same_finding(whole, run));
      // A send that UCX has buffered is done, and so may leave the ring.
      const bool may_be_lost = run.model == sim::Model::ucx && latest == sim::Verdict::inconclusive;
      lost_by_wrapping += may_be_lost ? 1 : 0;
      CHECK((may_be_lost || has_same_finding(latest, run)));
      CHECK((partial == sim::Verdict::inconclusive || partial == kind));
    }
  }
  CHECK(lost_by_wrapping < static_cast<int>(seeds()) / 10);
  CHECK(planted.size() == 11);
  for (const auto& [kind, count] : planted) CHECK(count >= 10);
}

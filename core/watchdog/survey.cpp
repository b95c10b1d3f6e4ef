#include "watchdog/survey.hpp"

#include <algorithm>
#include <bit>
#include <set>

#include "analysis/findings.hpp"
#include "watchdog/proof.hpp"

namespace rw::watchdog {
namespace {

using namespace std::chrono_literals;
using control::Clock;
using control::Peers;

constexpr Clock::duration time_to_answer = 2s;
constexpr Clock::duration time_to_repeat = 500ms;

// A thread that waits in steps is out of its wait now and then, which spoils two comparisons.
constexpr int most_rounds = 4;

// Lower goes first. Hashed, so that whichever processes are waiting, few have the least delay.
std::pair<unsigned, int> precedence(const Peers& peers, int process) {
  const std::uint64_t place = hash_of(process) % static_cast<unsigned>(peers.process_count());
  return {static_cast<unsigned>(std::bit_width(place)), process};
}

Verdict verdict_of(const Proof& proof) {
  const FindingKind kind = proof.finding.kind;
  const Failure failure = as_failure(RW_ERROR_ABORTED, proof.finding);
  Verdict verdict{kind == FindingKind::missing_rank || kind == FindingKind::unmatched_p2p,
                  failure.what(),
                  failure.finding_kind,
                  failure.finding_json,
                  {}};
  if (verdict.finding_json.size() > control::longest_message / 2) verdict.finding_json.clear();
  for (const Scene::Group* group : proof.groups) {
    const auto present = std::ranges::find_if(
        group->seats, [](const auto& seat) { return !seat.second.member->closed; });
    verdict.endings.push_back(
        {group->identity->id, present == group->seats.end() ? -1 : present->first});
  }
  return verdict;
}

}  // namespace

void Surveyor::request(const Question& question, Clock::time_point now) {
  if (std::ranges::count(questions_, question) > 0) return;
  if (questions_.empty()) free_since_ = std::max(free_since_, now);
  questions_.push_back(question);
}

bool Surveyor::has_urgent_question() const {
  return std::ranges::any_of(questions_, [](const Question& one) { return one != Question{}; });
}

void Surveyor::hear(const Peers& peers, int from, const Ask& ask, Clock::time_point now) {
  if (from == peers.process()) return;
  if (survey_ && precedence(peers, peers.process()) < precedence(peers, from)) return;
  survey_.reset();
  free_since_ = now + time_to_answer + time_to_repeat;
  if (ask.is_first) std::erase(questions_, Question{});  // the answer tells of overdue calls
}

void Surveyor::hear(int from, const Answer& answer) {
  if (!survey_ || answer.round != survey_->ask.round) return;
  survey_->statements.try_emplace(from, decode_statement(answer));
}

void Surveyor::hear(const Outcome& outcome, Clock::time_point now) {
  if (survey_) return;
  free_since_ = now;
  if (outcome.failed_group != 0) std::erase(questions_, Question{outcome.failed_group});
  if (!outcome.verdict) return;
  for (const Verdict::Ending& ending : outcome.verdict->endings) {
    std::erase_if(questions_, [&](const Question& one) {
      return (one.suspect ? one.suspect->lane.group : one.failed_group) == ending.group;
    });
  }
}

std::optional<Surveyor::Result> Surveyor::advance(Peers& peers, Clock::time_point now) {
  if (!survey_) {
    if (questions_.empty()) return std::nullopt;
    const auto delay = precedence(peers, peers.process()).first * control::tick_interval;
    if (now < free_since_ + delay) return std::nullopt;
    survey_.emplace(Survey{{0, true, questions_.front()}});
    start_round(peers, now);
    return std::nullopt;
  }
  if (!has_heard_enough(peers, now)) return std::nullopt;
  std::optional<Result> result = judge();
  if (!result) {
    start_round(peers, now);
    return std::nullopt;
  }
  std::erase(questions_, result->question);
  survey_.reset();
  free_since_ = now;
  return result;
}

void Surveyor::start_round(Peers& peers, Clock::time_point now) {
  survey_->ask.round = ++rounds_;
  survey_->ask.is_first = survey_->rounds++ == 0;
  survey_->asked_at = survey_->repeated_at = now;
  peers.send_to_all(encode_message(survey_->ask));
}

bool Surveyor::has_heard_enough(Peers& peers, Clock::time_point now) {
  if (now - survey_->asked_at >= time_to_answer) return true;
  const bool repeats = now - survey_->repeated_at >= time_to_repeat;
  if (repeats) survey_->repeated_at = now;
  bool has_all = true;
  // From the last, which tends to answer late.
  for (int process = peers.process_count(); process-- > 0 && (has_all || repeats);) {
    if (survey_->statements.contains(process) ||
        peers.state_of(process) != control::PeerState::running) {
      continue;
    }
    has_all = false;
    if (repeats) peers.send(process, encode_message(survey_->ask));
  }
  return has_all;
}

// Nothing if another round may prove a deadlock.
std::optional<Surveyor::Result> Surveyor::judge() {
  std::vector<Statement> statements;
  std::set<std::uint64_t> processes;  // threads of one may have joined as several
  std::map<int, std::uint64_t> stamps;
  bool are_unchanged = true;
  for (auto& [from, statement] : std::exchange(survey_->statements, {})) {
    if (!statement.ranks.empty() && !processes.insert(statement.ranks[0].process).second) continue;
    const auto earlier = survey_->earlier_stamps.find(from);
    stamps[from] = statement.stamp();
    statement.is_unchanged = !statement.is_mid_batch && earlier != survey_->earlier_stamps.end() &&
                             earlier->second == stamps[from];
    are_unchanged &= statement.is_unchanged;
    statements.push_back(std::move(statement));
  }
  survey_->earlier_stamps = std::move(stamps);

  const Question& question = survey_->ask.question;
  const Scene scene(statements, question.failed_group);
  Result result{question, {question.failed_group}};
  if (const std::optional<Proof> proof = find_fault(scene, question.failed_group)) {
    result.outcome.verdict = verdict_of(*proof);
    result.is_on_gpu = std::ranges::any_of(proof->groups, &Scene::Group::on_gpu);
  } else if (survey_->rounds < most_rounds && !are_unchanged && looks_deadlocked(scene)) {
    return std::nullopt;
  } else {
    result.outcome.standing = find_standing(scene);
  }
  return result;
}

}  // namespace rw::watchdog

#include "watchdog/messages.hpp"

#include "support/wire.hpp"

namespace rw::watchdog {

template <class Archive>
void fields(Archive& archive, Lane& lane) {
  archive(lane.group, lane.sender, lane.receiver);
}

template <class Archive>
void fields(Archive& archive, Turn& turn) {
  archive(turn.lane, turn.sequence);
}

template <class Archive>
void fields(Archive& archive, Ask& ask) {
  archive(ask.round, ask.is_first, ask.question.failed_group, ask.question.suspect);
}

template <class Archive>
void fields(Archive& archive, Answer& answer) {
  archive(answer.round, answer.ranks, answer.departed, answer.overdue, answer.free_thread,
          answer.is_mid_batch, answer.condemned);
}

template <class Archive>
void fields(Archive& archive, Verdict::Ending& ending) {
  archive(ending.group, ending.rank);
}

template <class Archive>
void fields(Archive& archive, Verdict& verdict) {
  archive(verdict.is_absence, verdict.text, verdict.finding_kind, verdict.finding_json,
          verdict.endings);
}

template <class Archive>
void fields(Archive& archive, Outcome& outcome) {
  archive(outcome.failed_group, outcome.verdict, outcome.standing, outcome.was_warned);
}

template <class Archive>
void fields(Archive& archive, Farewell& farewell) {
  archive(farewell.history);
}

template <class Archive>
void fields(Archive& archive, Tally& tally) {
  Digest& digest = tally.digest;
  archive(digest.required, digest.shape, digest.label, digest.balance, tally.ranks);
}

template <class Archive>
void fields(Archive& archive, Tallies& run) {
  archive(run.lane, run.from, run.to, run.first, run.tallies);
}

template <class Archive>
void fields(Archive& archive, Receipt& receipt) {
  archive(receipt.lane, receipt.to, receipt.end);
}

std::string encode_message(const Message& message) { return encode(message); }

Message decode_message(std::string_view bytes) { return WireReader(bytes).read<Message>(); }

Answer encode_statement(const Statement& statement, std::uint64_t round) {
  Answer answer{round,
                {},
                {},
                statement.overdue,
                statement.free_thread,
                statement.is_mid_batch,
                statement.condemned};
  for (const auto& one : statement.ranks) answer.ranks.push_back(record::encode_history(one));
  for (const auto& one : statement.departed) answer.departed.push_back(record::encode_history(one));
  return answer;
}

Statement decode_statement(const Answer& answer) {
  Statement statement{
      {}, {}, answer.overdue, answer.free_thread, answer.is_mid_batch, answer.condemned};
  for (const auto& one : answer.ranks) statement.ranks.push_back(record::decode_history(one));
  for (const auto& one : answer.departed) statement.departed.push_back(record::decode_history(one));
  return statement;
}

}  // namespace rw::watchdog

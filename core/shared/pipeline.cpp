#include "shared/pipeline.hpp"

namespace rw {
namespace {

constexpr std::uint64_t lookahead = slot_count / 2;
constexpr int most_steps_at_once = 8;

}  // namespace

void Pipeline::start(const Collective& call, const Digest* digest, int divisor) {
  first_step_ += finished_;
  finished_ = 0;
  staging_.plan(call, first_step_, divisor);
  chunks_ = staging_.chunks();
  steps_ = chunks_ + (staging_.returns_results() ? 1 : 0);
  compares_ = digest != nullptr;
  is_uneven_ = is_uneven(call.kind);

  // Peers are watching the notice, and each look takes it away, so it is written last and at once.
  staging_.stage(0);
  Notice& notice = board_.notice(board_.rank(), first_step_);
  if (compares_) notice.digest = digest_ = *digest;
  if (is_uneven_) std::memcpy(notice.payload.data(), &chunks_, sizeof chunks_);
  board_.publish(first_step_);
  published_ = 1;
  if (steps_ == 1) staging_.prepare_next_call();
}

[[gnu::flatten]] Pipeline::State Pipeline::advance(int patience) {
  for (int taken = 0; taken < most_steps_at_once; ++taken) {
    if (!board_.others_published(awaited_step(), patience)) {
      return taken == 0 ? State::waiting : State::moving;
    }
    if (finished_ == 0) {
      if (compares_ && !digests_agree()) {
        finished_ = 1;
        return State::disagreed;
      }
      if (is_uneven_) agree_on_chunks();
      if (chunks_ > 1) publish_next();
    }
    finish_next();
    if (finished_ == steps_) return State::done;
    // The step after the last chunk says that every result has been returned, so it cannot be
    // early.
    if (published_ < chunks_ || published_ == finished_) publish_next();
  }
  return State::moving;
}

bool Pipeline::digests_agree() const {
  Digest all = digest_;
  for (int peer = 0; peer < board_.size(); ++peer) {
    if (peer != board_.rank() && !all.merge(board_.notice(peer, first_step_).digest)) return false;
  }
  return all.is_balanced();
}

void Pipeline::agree_on_chunks() {
  for (int peer = 0; peer < board_.size(); ++peer) {
    std::uint64_t theirs = 0;
    std::memcpy(&theirs, board_.notice(peer, first_step_).payload.data(), sizeof theirs);
    steps_ = chunks_ = std::max(chunks_, theirs);
  }
}

void Pipeline::publish_next() {
  if (published_ < chunks_) staging_.stage(published_);
  board_.publish(first_step_ + published_++);
}

void Pipeline::finish_next() {
  const std::uint64_t step = finished_++;
  if (step < chunks_) staging_.take(step);
  if (!staging_.returns_results()) return;
  if (step >= lookahead) staging_.collect(step - lookahead);
  if (step == chunks_) staging_.collect(step - 1);
}

}  // namespace rw

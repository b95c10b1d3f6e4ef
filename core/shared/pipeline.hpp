#pragma once

#include "shared/staging.hpp"

namespace rw {

/// Takes one collective at a time through a board, without ever blocking.
///
/// Every rank publishes every step, and finishes a step once all have published it. It publishes a
/// step only when it has finished the one two before. All have then finished the one four before,
/// whose slot is therefore free, and no other acknowledgement is needed.
///
/// The first step carries the digests. Nothing is taken, and no second step is published, until
/// they are seen to agree.
class Pipeline {
 public:
  enum class State : std::uint8_t { waiting, moving, done, disagreed };

  Pipeline(const Board& board, bool crowded) : board_(board), staging_(board, crowded) {}

  /// `digest` is null on every rank or on none. The result of RW_AVG is divided by `divisor`.
  void start(const Collective& call, const Digest* digest, int divisor);

  /// Does a bounded amount of work, looking up to `patience` more times for a step that is late.
  State advance(int patience);

  [[nodiscard]] bool is_single_step() const { return steps_ == 1; }
  [[nodiscard]] std::uint64_t awaited_step() const { return first_step_ + finished_; }

 private:
  [[nodiscard]] bool digests_agree() const;
  void agree_on_chunks();
  void publish_next();
  void finish_next();

  const Board& board_;
  Staging staging_;
  Digest digest_;
  bool compares_ = false;
  bool is_uneven_ = false;
  std::uint64_t first_step_ = 1;
  std::uint64_t chunks_ = 0;
  std::uint64_t steps_ = 0;  // the chunks, and one more if results must come back
  std::uint64_t published_ = 0;
  std::uint64_t finished_ = 0;
};

}  // namespace rw

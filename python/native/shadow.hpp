#pragma once

#include <vector>

#include "origins.hpp"
#include "view.hpp"

namespace rw::python {

/// Which bytes of one allocation hold no written value.
///
/// Python reports the writes that it sees. For those that it cannot see, as by NumPy, a mark counts
/// only while the byte is as it was when marked.
class Shadow {
 public:
  /// For an allocation filled with the pattern of `origin`, or, if that is 0, a written one.
  Shadow(Range allocation, OriginId origin);

  [[nodiscard]] Range allocation() const { return allocation_; }
  [[nodiscard]] bool empty() const { return marked_ == 0; }

  /// Drops the marks that unseen writes have outdated, if any lie in `view`.
  void confirm(const View& view);
  /// The same for a sample, which is enough to notice that all of it was written.
  void spot_check();
  /// Keeps only what the fill pattern bears out.
  void keep_pattern_only();

  [[nodiscard]] bool any_in(Range range) const;
  /// Of the first marked byte.
  [[nodiscard]] OriginId origin_in(Range range) const;
  void set(Range range, OriginId origin);

 private:
  [[nodiscard]] std::size_t offset(std::uintptr_t at) const { return at - allocation_.begin; }
  [[nodiscard]] bool is_intact(Range range) const;
  [[nodiscard]] bool holds_pattern(std::uintptr_t word) const;
  void recheck(bool trust_intact_runs);
  void spell_out();

  Range allocation_;
  std::uint32_t pattern_;
  std::size_t marked_;
  std::vector<OriginId> origins_;
  std::vector<std::uint8_t> slots_;  // of each byte, in `origins_`; empty while all are alike
  std::vector<std::byte> expected_;  // empty while every marked byte holds `pattern_`
};

}  // namespace rw::python

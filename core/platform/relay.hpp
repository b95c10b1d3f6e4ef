#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "platform/descriptor.hpp"

namespace rw {

/// This process's standard output or error. After a failure it discards what it is given.
class Outlet {
 public:
  using Diversion = std::function<void(int descriptor, std::string_view bytes)>;

  /// With a `diversion`, that gets the bytes instead.
  explicit Outlet(int descriptor, Diversion diversion = {})
      : descriptor_(descriptor), diversion_(std::move(diversion)) {}

  /// Waits for a slow reader, but not once this process has been asked to end.
  void write(std::string_view bytes);

  /// True once, after the reader has gone.
  bool take_broken_pipe() { return std::exchange(broken_pipe_, false); }

 private:
  int descriptor_;
  Diversion diversion_;
  bool failed_ = false;
  bool broken_pipe_ = false;
};

/// Carries one stream of a child to an outlet, in whole, labelled lines.
class Relay {
 public:
  /// C and Python buffer by line on a terminal, so what they print there survives a crash.
  enum class Medium : std::uint8_t { pipe, terminal_if_possible };

  /// Throws a `Failure` if there are no descriptors left.
  Relay(Outlet& outlet, std::string label, Medium medium);

  [[nodiscard]] int source() const { return source_.get(); }
  [[nodiscard]] int child_end() const { return child_end_.get(); }
  void close_child_end() { child_end_.reset(); }

  /// Relays the whole lines that have arrived. False if every writer has gone.
  bool pump();

  /// The same, and then a last line that has no newline.
  void flush();

  /// Flushes, and from then on discards what arrives.
  void mute();

 private:
  void take(std::string_view bytes);

  Outlet* outlet_;
  std::string label_;
  Descriptor source_;
  Descriptor child_end_;
  std::string unfinished_;
  bool is_muted_ = false;
};

}  // namespace rw

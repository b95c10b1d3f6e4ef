#pragma once

#include <csignal>
#include <utility>
#include <vector>

#include "platform/descriptor.hpp"

namespace rw {

/// Queues the signals that users and schedulers send to a job, whichever thread they reach, and
/// ignores SIGPIPE. One exists at a time.
class SignalCatcher {
 public:
  SignalCatcher();
  ~SignalCatcher();
  SignalCatcher(const SignalCatcher&) = delete;
  SignalCatcher& operator=(const SignalCatcher&) = delete;

  /// Readable while there are signals to `take`.
  [[nodiscard]] int descriptor() const { return queue_.get(); }
  std::vector<int> take();

  /// Whether any so far asked this process to end.
  static bool asked_to_end();

 private:
  Descriptor queue_;
  Descriptor inlet_;
  std::vector<std::pair<int, struct sigaction>> replaced_;
};

}  // namespace rw

#pragma once

#include <vector>

#include "platform/descriptor.hpp"

namespace rw {

/// Waits on many descriptors, at a cost that depends only on how many are ready.
class Poller {
 public:
  Poller();

  /// Starts to watch it or changes what for; its end is always reported. False if it cannot.
  bool watch(const Descriptor& descriptor, bool reading, bool writing = false);
  void forget(const Descriptor& descriptor);

  /// The numbers of some that are ready. A negative time means no limit.
  std::vector<int> wait(int milliseconds);

 private:
  Descriptor set_;
};

}  // namespace rw

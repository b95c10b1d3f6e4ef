#include "campaign/turns.hpp"

namespace rw::sim {

Turns::Turn::Turn(Turns& turns, bool alone) : turns_(turns), alone_(alone) {
  std::unique_lock lock(turns.mutex_);
  if (alone) ++turns.want_to_be_alone_;
  turns.changed_.wait(lock,
                      [&] { return (alone ? turns.running_ : turns.want_to_be_alone_) == 0; });
  found_company_ = turns.running_++ > 0;
  number_ = ++turns.begun_;
}

Turns::Turn::~Turn() {
  const std::lock_guard lock(turns_.mutex_);
  --turns_.running_;
  if (alone_) --turns_.want_to_be_alone_;
  turns_.changed_.notify_all();
}

bool Turns::Turn::had_company() const {
  const std::lock_guard lock(turns_.mutex_);
  return found_company_ || turns_.begun_ != number_;
}

}  // namespace rw::sim

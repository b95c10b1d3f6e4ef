#include "dispatch/transport.hpp"

#include <utility>

namespace rw {

void Transport::drain() {
  std::size_t next = 0;
  while (must_stop_ || next < ready_.size()) {
    if (std::exchange(must_stop_, false)) {
      if (observer_ != nullptr) observer_->transport_failed();
      stop_plugin();
    } else {
      const std::coroutine_handle<> coroutine = ready_[next++];
      const FramePool::Use use(frames_);
      coroutine.resume();
    }
  }
  ready_.clear();
}

void Transport::stop_plugin() {
  if (!open_) return;
  if (plugin().abort != nullptr) {
    plugin().abort(group_);
  } else {
    open_ = false;
    plugin().close(group_);
  }
}

void Transport::open(const rw_group_info& info) {
  rw_group* group = nullptr;
  check(plugin().open(&info, &group));
  const Section section(*this);
  group_ = group;
  open_ = true;
  must_stop_ = failed();
}

void Transport::begin_closing(bool has_pending_work) {
  fail({RW_ERROR_ABORTED,
        "the communicator was closed with this call pending; wait for work before closing its "
        "communicator"});
  // Aborting a group that is idle could cut off what its peers are still receiving.
  if (!has_pending_work) must_stop_ = false;
}

void Transport::close() {
  {
    const Section section(*this);
    if (!std::exchange(open_, false)) return;
  }
  // Without the lock, since closing may join a thread that is waiting for it.
  plugin().close(group_);
}

void Transport::fail(const Failure& cause) {
  const Section section(*this);
  if (failed()) return;
  failure_ = observer_ != nullptr ? observer_->root_cause(cause) : cause;
  if (explain_) failure_ = explain_(*failure_);
  failed_.store(true, std::memory_order_release);
  must_stop_ = true;
}

bool Transport::progress() {
  const std::size_t before = requests_;
  if (open_ && plugin().progress != nullptr) plugin().progress(group_);
  return requests_ < before;
}

int Transport::wake_descriptor() {
  return open_ && plugin().wake_descriptor != nullptr ? plugin().wake_descriptor(group_) : -1;
}

}  // namespace rw

#include "dispatch/transport.hpp"

#include <utility>

namespace rw {

Transport::Section::Section(Transport& transport) : transport_(transport) {
  transport_.mutex_.lock();
  ++transport_.depth_;
}

Transport::Section::~Section() {
  if (transport_.depth_ == 1) transport_.drain();
  --transport_.depth_;
  transport_.mutex_.unlock();
}

void Transport::drain() {
  std::size_t next = 0;
  while (must_stop_ || next < ready_.size()) {
    if (std::exchange(must_stop_, false)) {
      stop_plugin();
      on_failure_();
    } else {
      const std::coroutine_handle<> coroutine = ready_[next++];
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

void Transport::close(bool has_pending_work) {
  {
    const Section section(*this);
    fail({RW_ERROR_ABORTED,
          "the communicator was closed with this call pending; wait for work "
          "before closing its communicator"});
    // Aborting a group that is idle could cut off what its peers are still receiving.
    if (!has_pending_work) must_stop_ = false;
  }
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
  failure_ = cause;
  failed_.store(true, std::memory_order_release);
  must_stop_ = true;
}

int Transport::progress() {
  {
    const Section section(*this);
    if (open_) plugin().progress(group_);
  }
  if (plugin().wake_descriptor == nullptr) return -1;
  const Section section(*this);
  return open_ ? plugin().wake_descriptor(group_) : -1;
}

}  // namespace rw

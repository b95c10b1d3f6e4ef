#include "rendezvous/poller.hpp"

#include <sys/epoll.h>

#include <array>

#include "support/failure.hpp"

namespace rw {

Poller::Poller() : set_(epoll_create1(EPOLL_CLOEXEC)) {
  if (!set_) fail(RW_ERROR_SETUP, "cannot watch sockets: {}; raise `ulimit -n`", error_text());
}

bool Poller::watch(const Descriptor& descriptor, bool reading, bool writing) {
  epoll_event event{(reading ? EPOLLIN : 0U) | (writing ? EPOLLOUT : 0U), {.fd = descriptor.get()}};
  return epoll_ctl(set_.get(), EPOLL_CTL_MOD, descriptor.get(), &event) == 0 ||
         epoll_ctl(set_.get(), EPOLL_CTL_ADD, descriptor.get(), &event) == 0;
}

void Poller::forget(const Descriptor& descriptor) {
  epoll_ctl(set_.get(), EPOLL_CTL_DEL, descriptor.get(), nullptr);
}

std::vector<int> Poller::wait(int milliseconds) {
  std::array<epoll_event, 64> events{};
  const int count = epoll_wait(set_.get(), events.data(), events.size(), milliseconds);
  std::vector<int> ready;
  ready.reserve(events.size());
  for (int i = 0; i < count; ++i) ready.push_back(events[i].data.fd);
  return ready;
}

}  // namespace rw

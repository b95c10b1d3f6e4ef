#include "platform/signal_catcher.hpp"

#include <fcntl.h>

#include <array>
#include <atomic>

#include "support/failure.hpp"

namespace rw {
namespace {

std::atomic<int> inlet = -1;
std::atomic<bool> ending = false;

void queue_signal(int number) {
  const int saved = errno;
  if (number != SIGUSR1 && number != SIGUSR2 && number != SIGTSTP) ending = true;
  const auto byte = static_cast<unsigned char>(number);
  [[maybe_unused]] const ssize_t lost_if_full = write(inlet, &byte, 1);
  errno = saved;
}

}  // namespace

SignalCatcher::SignalCatcher() {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC | O_NONBLOCK) != 0) {
    fail(RW_ERROR_SETUP, "cannot create a pipe: {}; raise `ulimit -n`", error_text());
  }
  queue_ = Descriptor(ends[0]);
  inlet_ = Descriptor(ends[1]);
  inlet = ends[1];
  ending = false;
  for (const int number : {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGTSTP, SIGPIPE}) {
    struct sigaction before {};
    sigaction(number, nullptr, &before);
    if (number == SIGHUP && before.sa_handler == SIG_IGN) continue;  // as under nohup
    struct sigaction action {};
    action.sa_handler = number == SIGPIPE ? SIG_IGN : queue_signal;
    action.sa_flags = SA_RESTART;
    sigaction(number, &action, nullptr);
    replaced_.emplace_back(number, before);
  }
}

SignalCatcher::~SignalCatcher() {
  for (const auto& [number, before] : replaced_) sigaction(number, &before, nullptr);
  inlet = -1;
}

std::vector<int> SignalCatcher::take() {
  std::vector<int> numbers;
  for (unsigned char byte = 0; read(queue_.get(), &byte, 1) == 1;) numbers.push_back(byte);
  return numbers;
}

bool SignalCatcher::asked_to_end() { return ending; }

}  // namespace rw

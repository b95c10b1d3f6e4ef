#include "platform/relay.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <termios.h>

#include <array>
#include <climits>
#include <cstdlib>

#include "platform/signal_catcher.hpp"
#include "support/failure.hpp"

namespace rw {
namespace {

// A longer line is broken, so that a child that never ends one cannot use up memory.
constexpr std::size_t longest_line = std::size_t{16} << 20;
// As much as a pipe can hold. Stopping there keeps a child that never pauses from starving others.
constexpr std::size_t most_bytes_at_once = std::size_t{1} << 20;

bool open_terminal(Descriptor& source, Descriptor& child_end) {
  source = Descriptor(posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC));
  std::array<char, 64> name{};
  if (!source || grantpt(source.get()) != 0 || unlockpt(source.get()) != 0 ||
      ptsname_r(source.get(), name.data(), name.size()) != 0) {
    return false;
  }
  child_end = Descriptor(open(name.data(), O_WRONLY | O_NOCTTY | O_CLOEXEC));
  termios modes{};
  if (!child_end || tcgetattr(child_end.get(), &modes) != 0) return false;
  cfmakeraw(&modes);
  if (winsize size{}; ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0) {
    ioctl(child_end.get(), TIOCSWINSZ, &size);
  }
  return tcsetattr(child_end.get(), TCSANOW, &modes) == 0;
}

}  // namespace

void Outlet::write(std::string_view bytes) {
  if (diversion_) return diversion_(descriptor_, bytes);
  while (!bytes.empty() && !failed_) {
    pollfd watched{descriptor_, POLLOUT, 0};
    if (const int ready = poll(&watched, 1, 1000); ready <= 0) {
      failed_ = ready == 0 && SignalCatcher::asked_to_end();
      continue;
    }
    // A pipe that polls as writable takes this much without blocking.
    const ssize_t count =
        ::write(descriptor_, bytes.data(), std::min<std::size_t>(bytes.size(), PIPE_BUF));
    if (count >= 0) {
      bytes.remove_prefix(static_cast<std::size_t>(count));
    } else if (errno != EINTR && errno != EAGAIN) {
      failed_ = true;
      broken_pipe_ = errno == EPIPE;
    }
  }
}

Relay::Relay(Outlet& outlet, std::string label, Medium medium)
    : outlet_(&outlet), label_(std::move(label)) {
  if (medium == Medium::pipe || !open_terminal(source_, child_end_)) {
    std::array<int, 2> ends{};
    if (pipe2(ends.data(), O_CLOEXEC) != 0) {
      fail(RW_ERROR_SETUP,
           "cannot create pipes for every process: {}; start fewer, or raise `ulimit -Hn`",
           error_text());
    }
    source_ = Descriptor(ends[0]);
    child_end_ = Descriptor(ends[1]);
  }
  fcntl(source_.get(), F_SETFL, O_NONBLOCK);
}

bool Relay::pump() {
  std::array<char, 16384> bytes;
  for (std::size_t total = 0; total < most_bytes_at_once;) {
    const ssize_t count = read(source_.get(), bytes.data(), bytes.size());
    if (count <= 0) return count < 0 && (errno == EAGAIN || errno == EINTR);
    take({bytes.data(), static_cast<std::size_t>(count)});
    total += static_cast<std::size_t>(count);
  }
  return true;
}

void Relay::flush() {
  pump();
  if (!unfinished_.empty()) take("\n");
}

void Relay::mute() {
  flush();
  is_muted_ = true;
}

void Relay::take(std::string_view bytes) {
  if (is_muted_) return;
  std::string lines;
  while (!bytes.empty()) {
    const std::size_t end = bytes.find('\n');
    unfinished_ += bytes.substr(0, end);
    bytes.remove_prefix(end == std::string_view::npos ? bytes.size() : end + 1);
    if (end == std::string_view::npos && unfinished_.size() <= longest_line) break;
    lines.append(label_).append(unfinished_) += '\n';
    unfinished_.clear();
  }
  outlet_->write(lines);
}

}  // namespace rw

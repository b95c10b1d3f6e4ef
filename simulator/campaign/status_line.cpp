#include "campaign/status_line.hpp"

#include <fmt/core.h>
#include <sys/ioctl.h>

#include <cstdlib>

#include "support/text.hpp"

namespace rw::sim {

using namespace std::chrono_literals;

bool StatusLine::is_on_terminal() {
  return isatty(STDERR_FILENO) != 0 && or_empty(std::getenv("TERM")) != "dumb";
}

void StatusLine::set(std::string state) {
  const std::lock_guard lock(mutex_);
  state_ = std::move(state);
}

void StatusLine::tick() {
  const std::lock_guard lock(mutex_);
  const auto elapsed = std::chrono::floor<std::chrono::seconds>(Clock::now() - started_);
  if (state_.empty() || elapsed < (is_live_ ? 1s : next_line_)) return;
  std::string line = fmt::format("rankwise: {}, after {} s", state_, elapsed.count());
  if (!is_live_) {
    next_line_ = elapsed + std::min(elapsed, std::chrono::seconds(2min));
    return errors_.write(line + '\n');
  }
  // One that wraps could not be erased.
  if (winsize size{}; ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0) {
    line.resize(std::min<std::size_t>(line.size(), size.ws_col - 1));
  }
  if (line != drawn_) errors_.write('\r' + line + "\x1b[K");
  drawn_ = std::move(line);
}

void StatusLine::say(const std::string& text) {
  const std::lock_guard lock(mutex_);
  erase();
  errors_.write("rankwise: " + printable(text) + '\n');
}

void StatusLine::erase() {
  if (!drawn_.empty()) errors_.write("\r\x1b[K");
  drawn_.clear();
}

}  // namespace rw::sim

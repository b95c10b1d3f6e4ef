#include "process/lifeline.hpp"

#include <poll.h>
#include <pthread.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>
#include <cstdio>
#include <cstdlib>

#include "platform/process_table.hpp"
#include "process/channel.hpp"
#include "support/settings.hpp"

namespace rw::sim::lifeline {
namespace {

constexpr std::array fatal_signals{SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGTERM};

// Never freed, since threads and exit handlers use it to the very end.
struct Line {
  Channel channel;
  pid_t owner = getpid();
  // Encoded ahead, as a signal handler cannot allocate. By signal, and by who sent it.
  std::array<std::array<std::string, 2>, fatal_signals.size()> farewells{};
};

bool is_python = false;
pid_t grandparent = 0;  // the launcher, if it has a server fork its ranks
std::atomic<Line*> current{nullptr};
std::mutex* opening = new std::mutex;

// Null in a child that shares its parent's memory, too.
Line* own_line() {
  Line* line = current.load();
  return line != nullptr && line->owner == getpid() ? line : nullptr;
}

void leave_to_parent() {
  opening = new std::mutex;  // another thread of the parent may have held it
  if (const Line* line = current.exchange(nullptr)) close(line->channel.descriptor());
}

void await_release(const Line& line) {
  pollfd closed{line.channel.descriptor(), POLLRDHUP, 0};
  while (poll(&closed, 1, -1) < 0 && errno == EINTR) {
  }
}

void on_fatal_signal(int number, siginfo_t* details, void*) {
  if (Line* line = own_line()) {
    const bool by_launcher = details->si_code == SI_USER &&
                             (details->si_pid == getppid() || details->si_pid == grandparent);
    const auto* which = std::find(fatal_signals.begin(), fatal_signals.end(), number);
    line->channel.send(line->farewells[which - fatal_signals.begin()][by_launcher ? 1 : 0]);
    await_release(*line);
  }
  std::signal(number, SIG_DFL);
  raise(number);
}

}  // namespace

void mark_as_python() { is_python = true; }

Hello hello() {
  const auto origin = parse_integer(settings::sim_origin.text()).value_or(0);
  return {protocol_version, getpid(), static_cast<std::int32_t>(origin), is_python};
}

std::string socket_path() {
  std::string path = settings::sim_socket.text();
  if (path.empty()) {
    fail(RW_ERROR_SETUP,
         "the sim backend needs the simulator around the program; start it with "
         "`rankwise sim PROGRAM`, or use rankwise::sim::run in a test");
  }
  return path;
}

void open() {
  if (own_line() != nullptr) return;
  [[maybe_unused]] static const bool has_hooks = [] {
    pthread_atfork(nullptr, nullptr, leave_to_parent);
    return on_exit([](int code, void*) { say_farewell(code); }, nullptr) == 0;
  }();
  const std::lock_guard lock(*opening);
  if (own_line() != nullptr) return;
  auto line = std::make_unique<Line>(Line{Channel::connect(socket_path())});
  line->channel.send(encode(hello()));
  line->channel.receive(true);  // so that the simulator knows of it before any of its threads
  for (std::size_t i = 0; i < fatal_signals.size(); ++i) {
    line->farewells[i] = {encode(News(Farewell{0, fatal_signals[i], false})),
                          encode(News(Farewell{0, fatal_signals[i], true}))};
  }
  current = line.release();
}

// Threads need no lock, as the kernel writes a message this short in one piece.
void tell(const News& news) {
  open();
  own_line()->channel.send(encode(news));
}

void say_farewell(int code) {
  const Line* line = own_line();
  if (line == nullptr) return;
  const int status = code & 0xFF;
  if (status != 0) std::fflush(nullptr);
  tell(Farewell{status});
  if (status != 0) await_release(*line);
}

void report_fatal_signals() {
  grandparent = parent_of(getppid());
  for (const int number : fatal_signals) {
    struct sigaction action {};
    if (sigaction(number, nullptr, &action) != 0 || action.sa_handler != SIG_DFL) continue;
    action.sa_sigaction = on_fatal_signal;
    action.sa_flags = SA_SIGINFO | SA_ONSTACK;
    sigaction(number, &action, nullptr);
  }
}

bool await_question() {
  Line* line = own_line();
  return line != nullptr && line->channel.receive(true).has_value();
}

}  // namespace rw::sim::lifeline

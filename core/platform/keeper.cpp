#include "platform/keeper.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <csignal>

#include "platform/descriptor.hpp"
#include "platform/process_table.hpp"

namespace rw {
namespace {

constexpr int channel_number = 3;

void tell(int channel, KeeperNews::Kind kind, std::size_t child, int value) {
  const KeeperNews news{kind, static_cast<std::int32_t>(child), value};
  send(channel, &news, sizeof news, MSG_NOSIGNAL);
}

void restore_signals() {
  for (int number = 1; number < NSIG; ++number) {
    const bool was_ignored = std::signal(number, SIG_DFL) == SIG_IGN;
    if (number == SIGHUP && was_ignored) std::signal(number, SIG_IGN);  // as under nohup
  }
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
}

// Returns only if that fails.
void become(const ChildPlan& plan, pid_t keeper) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != keeper) _exit(1);
  // With no controlling terminal, it can read the user's without being stopped.
  setsid();
  if (dup2(plan.input, STDIN_FILENO) < 0) return;
  if (dup2(plan.output, STDOUT_FILENO) < 0 || dup2(plan.errors, STDERR_FILENO) < 0) return;
  for (const int descriptor : plan.inherited) fcntl(descriptor, F_SETFD, 0);
  restore_signals();
  execvpe(plan.arguments[0], plan.arguments.data(), plan.environment.data());
}

// Gives 0 or an errno.
int start(ChildPlan& plan) {
  if (plan.arguments.empty()) return 0;
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return errno;
  const Descriptor from_child(ends[0]);
  Descriptor to_keeper(ends[1]);
  const pid_t keeper = getpid();
  const pid_t pid = fork();
  if (pid < 0) return errno;
  if (pid == 0) {
    become(plan, keeper);
    const int error = errno;
    _exit(write(to_keeper.get(), &error, sizeof error) < 0 ? 126 : 127);
  }
  plan.pid = pid;
  to_keeper.reset();
  int error = 0;
  return read(from_child.get(), &error, sizeof error) > 0 ? error : 0;
}

bool start_all(std::span<ChildPlan> children, int channel) {
  for (std::size_t child = 0; child < children.size(); ++child) {
    if (const int error = start(children[child]); error != 0) {
      tell(channel, KeeperNews::Kind::not_started, child, error);
      return false;
    }
    tell(channel, KeeperNews::Kind::started, child, children[child].pid);
  }
  return true;
}

// Standard output and error stay open, so that whoever reads them to the end knows that the job is
// gone.
void close_all_but(int channel) {
  dup2(channel, channel_number);
  close(STDIN_FILENO);
  if (syscall(SYS_close_range, channel_number + 1, ~0U, 0) == 0) return;
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  const auto end = static_cast<int>(std::min<rlim_t>(limit.rlim_cur, 1 << 21));
  for (int number = channel_number + 1; number < end; ++number) close(number);
}

void report_exits_until_dismissed(std::span<ChildPlan> children) {
  sigset_t child_ended;
  sigemptyset(&child_ended);
  sigaddset(&child_ended, SIGCHLD);
  const Descriptor endings(signalfd(-1, &child_ended, SFD_NONBLOCK));
  std::array<pollfd, 2> watched{{{channel_number, POLLIN, 0}, {endings.get(), POLLIN, 0}}};
  while (endings && watched[0].revents == 0) {
    signalfd_siginfo details{};
    while (read(endings.get(), &details, sizeof details) > 0) {
    }
    int status = 0;
    for (pid_t pid = 0; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
      const auto plan = std::find_if(children.begin(), children.end(),
                                     [&](const ChildPlan& each) { return each.pid == pid; });
      if (plan == children.end()) {
        tell(channel_number, KeeperNews::Kind::orphan_ended, pid, status);
        continue;
      }
      plan->pid = 0;
      tell(channel_number, KeeperNews::Kind::ended, plan - children.begin(), status);
    }
    poll(watched.data(), watched.size(), -1);
  }
}

// Only its own unreaped children are signalled, whose ids cannot have been reused. Each round's
// orphans are adopted, and die in the next.
void kill_descendants(std::span<const ChildPlan> children) {
  for (const ChildPlan& plan : children) {
    if (plan.pid > 0) kill(-plan.pid, SIGKILL);
  }
  const pid_t self = getpid();
  // One that cannot be seen or signalled, such as a setuid program, is given up on.
  for (int fruitless_rounds = 0; fruitless_rounds < 100;) {
    pid_t reaped = 0;
    while ((reaped = waitpid(-1, nullptr, WNOHANG)) > 0) {
    }
    if (reaped < 0) return;
    pid_t killed = 0;
    ProcessTable table;
    while (const auto entry = table.next()) {
      if (entry->parent == self && kill(entry->pid, SIGKILL) == 0) killed = entry->pid;
    }
    if (killed != 0) {
      waitpid(killed, nullptr, 0);
    } else {
      ++fruitless_rounds;
      poll(nullptr, 0, 5);
    }
  }
}

}  // namespace

void run_keeper(std::span<ChildPlan> children, int channel) {
  // Out of the supervisor's group and name, it survives what is aimed at those.
  setsid();
  prctl(PR_SET_NAME, "job-keeper");
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  std::signal(SIGCHLD, SIG_DFL);
  if (start_all(children, channel)) {
    close_all_but(channel);
    report_exits_until_dismissed(children);
  }
  kill_descendants(children);
  _exit(0);
}

}  // namespace rw

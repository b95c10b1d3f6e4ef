#include "platform/supervisor.hpp"

#include <sys/epoll.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <map>
#include <set>

#include "platform/fork_plan.hpp"
#include "platform/keeper.hpp"
#include "platform/relay.hpp"
#include "platform/signal_catcher.hpp"
#include "support/failure.hpp"
#include "support/text.hpp"

namespace rw {
namespace {

// The machine has only a few thousand, and others need them too.
constexpr std::size_t most_terminals = 256;

// What epoll reports: one of these, or twice a child's index, plus one for its standard error.
constexpr std::uint64_t signals_tag = ~std::uint64_t{0};
constexpr std::uint64_t keeper_tag = signals_tag - 1;

struct Child {
  Relay output;
  Relay errors;
  std::optional<int> forked_by;
  pid_t pid = 0;
  bool running = false;
};

// Children inherit it, as each may connect to all the others.
void raise_open_file_limit(std::size_t children) {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  // Both ends of two streams each are open while they start.
  if (const rlim_t needed = 4 * children + 32; needed > limit.rlim_max) {
    fail(RW_ERROR_SETUP,
         "{} processes need {} open files, but the limit is {}; start fewer, or raise `ulimit -Hn`",
         children, needed, limit.rlim_max);
  }
  const rlim_t wanted = std::min<rlim_t>(16 * children + 512, limit.rlim_max);
  limit.rlim_cur = std::max(limit.rlim_cur, wanted);
  setrlimit(RLIMIT_NOFILE, &limit);
}

// The plan points into `spec` and `entries`.
ChildPlan plan_for(const ChildSpec& spec, std::vector<std::string>& entries) {
  if (spec.command.empty()) fail(RW_ERROR_SETUP, "there is no program to start; name one");
  const auto drop_variable = [](auto& list, const std::string& prefix) {
    std::erase_if(list, [&](std::string_view entry) { return entry.starts_with(prefix); });
  };
  ChildPlan plan;
  for (char** entry = environ; *entry != nullptr; ++entry) plan.environment.push_back(*entry);
  for (const auto& [name, value] : spec.environment) {
    const std::string prefix = name + "=";
    drop_variable(plan.environment, prefix);
    drop_variable(entries, prefix);
    entries.push_back(prefix + value);
  }
  for (std::string& entry : entries) plan.environment.push_back(entry.data());
  plan.environment.push_back(nullptr);
  for (const std::string& word : spec.command) {
    plan.arguments.push_back(const_cast<char*>(word.c_str()));
  }
  plan.arguments.push_back(nullptr);
  return plan;
}

[[noreturn]] void fail_to_start(const std::string& program, int error) {
  const char* remedy = "check the file, and the limits of `ulimit -a`";
  if (error == EACCES) remedy = "it must be a file that you may execute (chmod +x)";
  if (error == ENOENT) {
    remedy = program.find('/') == std::string::npos
                 ? "it is not on PATH; write ./NAME for a program in this folder"
                 : "check the path, and for a script its #! line";
  }
  fail(RW_ERROR_SETUP, "cannot start {}: {}; {}", printable(program), error_text(error), remedy);
}

}  // namespace

std::string signal_name(int signal) {
  const char* name = sigabbrev_np(signal);
  return name == nullptr ? fmt::format("signal {}", signal) : fmt::format("SIG{}", name);
}

std::string ChildExit::describe() const {
  if (signal != 0) return "was killed by " + signal_name(signal);
  return fmt::format("exited with status {}", code);
}

ChildExit ChildExit::from_wait_status(int child, int status) {
  return {child, WIFEXITED(status) ? WEXITSTATUS(status) : 0,
          WIFSIGNALED(status) ? WTERMSIG(status) : 0};
}

struct Supervisor::State {
  SignalCatcher signals;
  Outlet output{STDOUT_FILENO};
  Outlet errors{STDERR_FILENO};
  Descriptor epoll{epoll_create1(EPOLL_CLOEXEC)};
  Descriptor channel;
  pid_t keeper = -1;
  std::vector<Child> children;
  std::map<int, ForkPlan> fork_plans;  // by the child that carries it out
  int running = 0;
  std::vector<pollfd> watched;

  ~State() {
    channel.reset();
    while (keeper > 0 && waitpid(keeper, nullptr, 0) < 0 && errno == EINTR) {
    }
    for (Child& child : children) {
      child.output.flush();
      child.errors.flush();
    }
  }

  void fork_keeper(std::span<ChildPlan> plans) {
    std::array<int, 2> ends{};
    if (!epoll || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0) {
      fail(RW_ERROR_SETUP, "cannot start the job: {}; raise `ulimit -Hn`", error_text());
    }
    channel = Descriptor(ends[0]);
    const Descriptor keeper_end(ends[1]);
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    keeper = fork();
    if (keeper == 0) {
      channel.reset();
      run_keeper(plans, keeper_end.get());
    }
    const int error = errno;
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
    if (keeper < 0) {
      fail(RW_ERROR_SETUP, "cannot start the job: {}; check `ulimit -u`", error_text(error));
    }
  }

  void watch(int descriptor, std::uint64_t tag) {
    epoll_event event{EPOLLIN, {.u64 = tag}};
    if (epoll_ctl(epoll.get(), EPOLL_CTL_ADD, descriptor, &event) != 0) {
      fail(RW_ERROR_SETUP, "cannot watch every process: {}; start fewer", error_text());
    }
  }

  void unwatch(int descriptor) { epoll_ctl(epoll.get(), EPOLL_CTL_DEL, descriptor, nullptr); }

  void dispatch(Events& events) {
    std::array<epoll_event, 64> ready{};
    const int count = epoll_wait(epoll.get(), ready.data(), ready.size(), 0);
    for (const epoll_event& event : std::span(ready.data(), std::max(count, 0))) {
      const std::uint64_t tag = event.data.u64;
      if (tag == signals_tag) {
        take_signals(events);
      } else if (tag == keeper_tag) {
        take_exits(events);
      } else {
        // A terminal is slower than a pipe, and a last print should precede the error after it.
        Child& child = children[tag / 2];
        pump(child.output);
        if (tag % 2 == 1) pump(child.errors);
      }
    }
    if (output.take_broken_pipe() || errors.take_broken_pipe()) events.signals.push_back(SIGPIPE);
  }

  void pump(Relay& relay) {
    if (!relay.pump()) unwatch(relay.source());
  }

  void take_signals(Events& events) {
    for (const int number : signals.take()) {
      if (number != SIGTSTP) {
        events.signals.push_back(number);
        continue;
      }
      // The children are out of the terminal's reach, so Ctrl-Z is done for them.
      signal_all(SIGSTOP);
      raise(SIGSTOP);
      signal_all(SIGCONT);
    }
  }

  void take_exits(Events& events) {
    KeeperNews news;
    ssize_t size = 0;
    while ((size = recv(channel.get(), &news, sizeof news, MSG_DONTWAIT)) > 0) {
      take_forks();
      for (int index = 0; index < std::ssize(children); ++index) {
        const Child& child = children[index];
        // One that was never forked ends with the child that should have done it.
        const bool has_ended =
            news.kind == KeeperNews::Kind::orphan_ended
                ? child.pid == news.child
                : index == news.child || (child.pid == 0 && child.forked_by == news.child);
        if (child.running && has_ended) {
          record(ChildExit::from_wait_status(index, news.value), events);
        }
      }
    }
    if (size < 0 && (errno == EAGAIN || errno == EINTR)) return;
    // The keeper was killed, and the children die with it.
    signal_all(SIGKILL);
    unwatch(channel.get());
    for (std::size_t child = 0; child < children.size(); ++child) {
      if (children[child].running) record({static_cast<int>(child), 0, SIGKILL}, events);
    }
  }

  void take_forks() {
    for (auto& [parent, plan] : fork_plans) {
      while (const auto fork = plan.next_fork()) children.at(fork->child).pid = fork->pid;
    }
  }

  void record(const ChildExit& exit, Events& events) {
    Child& child = children[exit.child];
    child.output.flush();
    child.errors.flush();
    child.running = false;
    --running;
    events.exits.push_back(exit);
  }

  void signal_all(int signal) const {
    // Listed first, while those that left their group can still be traced to their parents.
    const std::vector<ProcessEntry> descendants = descendants_of(keeper);
    std::set<pid_t> groups;
    for (const Child& child : children) {
      if (child.running && child.pid > 0 && kill(-child.pid, signal) == 0) groups.insert(child.pid);
    }
    for (const ProcessEntry& process : descendants) {
      if (!groups.contains(process.group)) kill(process.pid, signal);
    }
  }
};

Supervisor::Supervisor(const std::vector<ChildSpec>& children) {
  raise_open_file_limit(children.size());
  state_ = std::make_unique<State>();
  State& state = *state_;
  std::vector<std::vector<std::string>> entries(children.size());
  std::vector<ChildPlan> plans;
  for (std::size_t i = 0; i < children.size(); ++i) {
    using Medium = Relay::Medium;
    const Medium medium = i < most_terminals ? Medium::terminal_if_possible : Medium::pipe;
    state.children.push_back({Relay(state.output, children[i].label, medium),
                              Relay(state.errors, children[i].label, Medium::pipe),
                              children[i].forked_by});
    if (const auto parent = children[i].forked_by) {
      const Child& child = state.children[i];
      state.fork_plans[*parent].add(static_cast<int>(i), child.output.child_end(),
                                    child.errors.child_end(), children[i].environment);
    }
  }
  for (std::size_t i = 0; i < children.size(); ++i) {
    if (children[i].forked_by) {
      plans.emplace_back();
      continue;
    }
    const auto forks = state.fork_plans.find(static_cast<int>(i));
    if (forks != state.fork_plans.end()) entries[i].push_back(forks->second.variable());
    plans.push_back(plan_for(children[i], entries[i]));
    plans[i].output = state.children[i].output.child_end();
    plans[i].errors = state.children[i].errors.child_end();
    if (forks != state.fork_plans.end()) plans[i].inherited = forks->second.descriptors();
  }
  state.fork_keeper(plans);

  for (std::size_t i = 0; i < children.size(); ++i) {
    KeeperNews news{KeeperNews::Kind::not_started, 0, ECHILD};  // if the keeper itself has gone
    recv(state.channel.get(), &news, sizeof news, 0);
    if (news.kind != KeeperNews::Kind::started) fail_to_start(children[i].command[0], news.value);
    Child& child = state.children[i];
    child.pid = news.value;
    child.running = true;
    ++state.running;
    child.output.close_child_end();
    child.errors.close_child_end();
    state.watch(child.output.source(), 2 * i);
    state.watch(child.errors.source(), 2 * i + 1);
  }
  state.watch(state.signals.descriptor(), signals_tag);
  state.watch(state.channel.get(), keeper_tag);
}

Supervisor::~Supervisor() = default;

Supervisor::Events Supervisor::poll(std::span<pollfd> others, std::chrono::milliseconds timeout) {
  using std::chrono::milliseconds;
  using Clock = std::chrono::steady_clock;
  constexpr milliseconds longest = std::chrono::hours(24);
  const auto deadline = Clock::now() + (timeout.count() < 0 ? longest : std::min(timeout, longest));
  std::vector<pollfd>& watched = state_->watched;
  watched.assign(others.begin(), others.end());
  watched.push_back({state_->epoll.get(), POLLIN, 0});
  Events events;
  for (;;) {
    const auto left =
        std::max(std::chrono::ceil<milliseconds>(deadline - Clock::now()), milliseconds(0));
    int ready = ::poll(watched.data(), watched.size(), static_cast<int>(left.count()));
    if (ready < 0 && errno == EINTR) continue;
    if (ready < 0) fail(RW_ERROR_SETUP, "cannot wait for the job: {}", error_text());
    if (watched.back().revents != 0) {
      --ready;
      state_->dispatch(events);
    }
    if (ready > 0 || !events.exits.empty() || !events.signals.empty() || Clock::now() >= deadline) {
      std::copy_n(watched.begin(), others.size(), others.begin());
      return events;
    }
  }
}

void Supervisor::signal_all(int signal) { state_->signal_all(signal); }

void Supervisor::print_error(std::string_view text) { state_->errors.write(text); }

void Supervisor::mute() {
  for (Child& child : state_->children) {
    child.output.mute();
    child.errors.mute();
  }
}

std::vector<ProcessEntry> Supervisor::descendants() const { return descendants_of(state_->keeper); }

int Supervisor::running() const { return state_->running; }

int Supervisor::pid(int child) const {
  state_->take_forks();
  return state_->children.at(child).pid;
}

}  // namespace rw

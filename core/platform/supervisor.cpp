#include "platform/supervisor.hpp"

#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <list>
#include <map>
#include <set>

#include "platform/fork_plan.hpp"
#include "platform/fork_server.hpp"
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

// The children of each fork server have one, and all others share one.
struct Keeper {
  Descriptor channel;
  pid_t pid = -1;
  bool is_own_child = false;
  std::vector<int> children;  // by the index that it knows them by

  Keeper() = default;
  Keeper(const Keeper&) = delete;
  Keeper& operator=(const Keeper&) = delete;

  // It kills what is left before it ends.
  ~Keeper() {
    dismiss();
    std::array<char, sizeof(KeeperNews)> news{};
    for (ssize_t size = 1; channel && (size > 0 || (size < 0 && errno == EINTR));) {
      size = recv(channel.get(), news.data(), news.size(), 0);
    }
    while (is_own_child && waitpid(pid, nullptr, 0) < 0 && errno == EINTR) {
    }
  }

  void dismiss() const { shutdown(channel.get(), SHUT_WR); }

  // Gives the keeper's end.
  Descriptor open_channel() {
    std::array<int, 2> ends{};
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0) {
      fail(RW_ERROR_SETUP, "cannot start the job: {}; raise `ulimit -Hn`", error_text());
    }
    channel = Descriptor(ends[0]);
    return Descriptor(ends[1]);
  }

  void fork_for(std::span<ChildPlan> plans) {
    const Descriptor keeper_end = open_channel();
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pid = fork();
    if (pid == 0) {
      channel.reset();
      run_keeper(plans, keeper_end.get());
    }
    const int error = errno;
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
    is_own_child = pid > 0;
    if (pid < 0) {
      fail(RW_ERROR_SETUP, "cannot start the job: {}; check `ulimit -u`", error_text(error));
    }
  }
};

// Nothing unless it is a file. Opened again, it has a position of its own.
Descriptor reopen_input() {
  struct stat input {};
  if (fstat(STDIN_FILENO, &input) != 0 || !S_ISREG(input.st_mode)) return {};
  return Descriptor(open("/proc/self/fd/0", O_RDONLY | O_CLOEXEC));
}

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
  std::optional<SignalCatcher> signals;
  Outlet output;
  Outlet errors;
  Descriptor epoll{epoll_create1(EPOLL_CLOEXEC)};
  std::map<int, Keeper> keepers;  // by `ChildSpec::fork_server`
  std::vector<Child> children;
  std::map<int, ForkPlan> fork_plans;  // by the child that carries it out
  int running = 0;
  std::vector<pollfd> watched;

  explicit State(const Outlet::Diversion& diversion)
      : output(STDOUT_FILENO, diversion), errors(STDERR_FILENO, diversion) {
    if (!epoll) fail(RW_ERROR_SETUP, "cannot start the job: {}; raise `ulimit -Hn`", error_text());
  }

  ~State() {
    for (const auto& [server, keeper] : keepers) keeper.dismiss();
    keepers.clear();
    for (Child& child : children) {
      child.output.flush();
      child.errors.flush();
    }
  }

  void add_child(const ChildSpec& spec) {
    using Medium = Relay::Medium;
    const int index = static_cast<int>(children.size());
    const bool may_have_terminal = children.size() < most_terminals;
    const Child& child = children.emplace_back(Child{
        Relay(output, spec.label, may_have_terminal ? Medium::terminal_if_possible : Medium::pipe),
        Relay(errors, spec.label, Medium::pipe), spec.forked_by});
    keepers[spec.fork_server].children.push_back(index);
    if (spec.forked_by) {
      fork_plans[*spec.forked_by].add(index, child.output.child_end(), child.errors.child_end(),
                                      spec.environment);
    }
  }

  // `inputs` are for the first child and for the others.
  void start_own(Keeper& keeper, const std::vector<ChildSpec>& specs, std::array<int, 2> inputs) {
    std::list<std::vector<std::string>> entries;
    std::vector<ChildPlan> plans;
    for (const int index : keeper.children) {
      ChildPlan& plan = plans.emplace_back();
      if (specs[index].forked_by) continue;
      const auto forks = fork_plans.find(index);
      entries.emplace_back();
      if (forks != fork_plans.end()) entries.back().push_back(forks->second.variable());
      plan = plan_for(specs[index], entries.back());
      plan.input = inputs[index == 0 ? 0 : 1];
      plan.output = children[index].output.child_end();
      plan.errors = children[index].errors.child_end();
      plan.inherited =
          forks != fork_plans.end() ? forks->second.descriptors() : specs[index].inherited;
    }
    keeper.fork_for(plans);
  }

  void start_served(Keeper& keeper, int server, const std::vector<ChildSpec>& specs,
                    std::array<int, 2> inputs) {
    std::vector<ForkRequest> requests;
    for (const int index : keeper.children) {
      const Child& child = children[index];
      requests.push_back(
          {specs[index].environment,
           {inputs[index == 0 ? 0 : 1], child.output.child_end(), child.errors.child_end()}});
    }
    Descriptor keeper_end = keeper.open_channel();
    keeper.pid = request_forks(server, keeper.channel.get(), std::move(keeper_end), requests);
  }

  void await_starts(const Keeper& keeper, const std::vector<ChildSpec>& specs) {
    for (const int index : keeper.children) {
      KeeperNews news{KeeperNews::Kind::not_started, 0, ECHILD};  // if the keeper itself has gone
      recv(keeper.channel.get(), &news, sizeof news, 0);
      if (news.kind != KeeperNews::Kind::started)
        fail_to_start(specs[index].command[0], news.value);
      Child& child = children[index];
      child.pid = news.value;
      child.running = true;
      ++running;
      child.output.close_child_end();
      child.errors.close_child_end();
      watch(child.output.source(), 2 * static_cast<std::uint64_t>(index));
      watch(child.errors.source(), 2 * static_cast<std::uint64_t>(index) + 1);
    }
    watch(keeper.channel.get(), keeper_tag);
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
        for (const auto& [server, keeper] : keepers) take_exits(keeper, events);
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
    for (const int number : signals->take()) {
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

  void take_exits(const Keeper& keeper, Events& events) {
    KeeperNews news;
    ssize_t size = 0;
    while ((size = recv(keeper.channel.get(), &news, sizeof news, MSG_DONTWAIT)) > 0) {
      take_forks();
      const bool is_orphan = news.kind == KeeperNews::Kind::orphan_ended;
      const int ended = is_orphan ? -1 : keeper.children.at(news.child);
      for (const int index : keeper.children) {
        const Child& child = children[index];
        // One that was never forked ends with the child that should have done it.
        const bool has_ended = is_orphan
                                   ? child.pid == news.child
                                   : index == ended || (child.pid == 0 && child.forked_by == ended);
        if (child.running && has_ended) {
          record(ChildExit::from_wait_status(index, news.value), events);
        }
      }
    }
    if (size < 0 && (errno == EAGAIN || errno == EINTR)) return;
    // The keeper was killed, and the children die with it.
    signal_all(SIGKILL);
    unwatch(keeper.channel.get());
    for (const int index : keeper.children) {
      if (children[index].running) record({index, 0, SIGKILL}, events);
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

  [[nodiscard]] std::vector<ProcessEntry> descendants() const {
    std::vector<ProcessEntry> all;
    for (const auto& [server, keeper] : keepers) {
      const std::vector<ProcessEntry> kept = descendants_of(keeper.pid);
      all.insert(all.end(), kept.begin(), kept.end());
    }
    return all;
  }

  void signal_all(int signal) const {
    // Listed first, while those that left their group can still be traced to their parents.
    const std::vector<ProcessEntry> listed = descendants();
    std::set<pid_t> groups;
    for (const Child& child : children) {
      if (child.running && child.pid > 0 && kill(-child.pid, signal) == 0) groups.insert(child.pid);
    }
    for (const ProcessEntry& process : listed) {
      if (!groups.contains(process.group)) kill(process.pid, signal);
    }
  }
};

Supervisor::Supervisor(const std::vector<ChildSpec>& children, const Backstage* backstage) {
  raise_open_file_limit(children.size() * (backstage != nullptr ? backstage->supervisors : 1));
  state_ = std::make_unique<State>(backstage != nullptr ? backstage->print : nullptr);
  State& state = *state_;
  if (backstage == nullptr) state.watch(state.signals.emplace().descriptor(), signals_tag);
  for (const ChildSpec& spec : children) state.add_child(spec);

  const Descriptor nothing(open("/dev/null", O_RDONLY | O_CLOEXEC));
  const Descriptor file = backstage != nullptr ? reopen_input() : Descriptor();
  std::array inputs{STDIN_FILENO, nothing.get()};
  if (backstage != nullptr) inputs[0] = file ? file.get() : nothing.get();
  for (auto& [server, keeper] : state.keepers) {
    if (server < 0) {
      state.start_own(keeper, children, inputs);
    } else {
      state.start_served(keeper, server, children, inputs);
    }
  }
  for (const auto& [server, keeper] : state.keepers) state.await_starts(keeper, children);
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

std::vector<ProcessEntry> Supervisor::descendants() const { return state_->descendants(); }

int Supervisor::running() const { return state_->running; }

int Supervisor::pid(int child) const {
  state_->take_forks();
  return state_->children.at(child).pid;
}

}  // namespace rw

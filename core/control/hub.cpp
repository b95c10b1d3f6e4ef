#include "control/hub.hpp"

#include <fcntl.h>
#include <pthread.h>

#include <array>
#include <atomic>
#include <cstdlib>

#include "platform/scheduling.hpp"

namespace rw::control {
namespace {

// Never destroyed, since a communicator may be a static of the program.
std::atomic<Hub*> current_hub = nullptr;

thread_local bool runs_hub = false;

}  // namespace

Hub& Hub::of_this_process() {
  [[maybe_unused]] static const bool started = [] {
    current_hub = new Hub;
    register_hooks();
    return true;
  }();
  return *current_hub;
}

void Hub::register_hooks() {
  // A child that kept these sockets open would hide its parent's death. They are only opened and
  // closed under the lock, so none is missed.
  const auto in_child = [] {
    Hub* inherited = current_hub;
    for (const std::shared_ptr<Job>& job : inherited->jobs_) job->forked();
    inherited->bell_.reset();
    inherited->bell_pull_.reset();
    inherited->mutex.unlock();
    current_hub = new Hub;
    current_hub.load()->inherited_ = inherited;
  };
  pthread_atfork([] { current_hub.load()->mutex.lock(); },
                 [] { current_hub.load()->mutex.unlock(); }, in_child);
#ifdef __GLIBC__
  on_exit([](int status, void*) { (status & 0xFF) != 0 ? exiting(status & 0xFF) : void(); },
          nullptr);
#endif
}

// Unlike an exit handler, this runs after the program's statics, which may still communicate.
[[gnu::destructor]] void say_goodbye_at_exit() { Hub::exiting(0); }

void Hub::exiting(int status) {
  Hub* hub = current_hub;
  if (hub == nullptr) return;
  Lock lock(hub->mutex);
  hub->is_exiting_ = true;
  const std::vector<std::shared_ptr<Job>> jobs = hub->jobs_;
  lock.unlock();
  for (const std::shared_ptr<Job>& job : jobs) job->exiting(status);
}

void Hub::add(std::shared_ptr<Job> job) {
  const std::lock_guard starting(starting_);
  const Lock lock(mutex);
  if (!thread_.joinable()) {
    std::array<int, 2> ends{};
    if (pipe2(ends.data(), O_CLOEXEC | O_NONBLOCK) != 0) {
      fail(RW_ERROR_SETUP, "cannot make a pipe: {}; raise `ulimit -n`", error_text());
    }
    bell_ = Descriptor(ends[0]);
    bell_pull_ = Descriptor(ends[1]);
    stops_ = false;
    thread_ = start_quiet_thread("rankwise-links", [this] { run(); });
  }
  jobs_.push_back(std::move(job));
  wake();
}

void Hub::remove(const Job& job) {
  // The thread cannot wait for itself, and at exit it may be waiting for the caller.
  std::unique_lock starting(starting_, std::defer_lock);
  if (!is_own_thread()) starting.lock();
  Lock lock(mutex);
  std::erase_if(jobs_, [&](const auto& held) { return held.get() == &job; });
  wake();
  if (!jobs_.empty() || !thread_.joinable() || is_own_thread() || is_exiting_) return;
  stops_ = true;
  lock.unlock();
  thread_.join();
  lock.lock();
  bell_.reset();
  bell_pull_.reset();
}

void Hub::wake() {
  if (!bell_pull_) return;
  [[maybe_unused]] const ssize_t unless_full = ::write(bell_pull_.get(), "", 1);
}

void Hub::spread_loss(int world_rank) {
  for (const std::shared_ptr<Job>& job : jobs_) job->note_loss(world_rank);
}

bool Hub::is_own_thread() { return runs_hub; }

void Hub::run() {
  runs_hub = true;
  Lock lock(mutex);
  for (Clock::time_point next_tick = Clock::now() + tick_interval; !stops_;) {
    try {
      take_turn(lock, next_tick);
    } catch (const std::exception&) {
      // Memory is short. The links must outlast that, or the others would take it for silence.
      if (!lock) lock.lock();
    }
  }
}

void Hub::take_turn(Lock& lock, Clock::time_point& next_tick) {
  const std::vector<std::shared_ptr<Job>> jobs = jobs_;
  std::vector<pollfd> polled{{bell_.get(), POLLIN, 0}};
  std::vector<std::size_t> ends{polled.size()};
  for (const std::shared_ptr<Job>& job : jobs) {
    job->watch(polled);
    ends.push_back(polled.size());
  }
  lock.unlock();
  const auto pause = std::chrono::ceil<std::chrono::milliseconds>(next_tick - Clock::now());
  poll(polled.data(), polled.size(), static_cast<int>(std::max<std::int64_t>(pause.count(), 0)));
  lock.lock();

  std::array<char, 256> rings{};
  if (polled[0].revents != 0) {
    [[maybe_unused]] const ssize_t taken = ::read(bell_.get(), rings.data(), rings.size());
  }
  const bool ticks = Clock::now() >= next_tick;
  if (ticks) next_tick = Clock::now() + tick_interval;
  for (std::size_t i = 0; i < jobs.size(); ++i) {
    jobs[i]->serve({polled.data() + ends[i], polled.data() + ends[i + 1]}, ticks);
  }
  changed.notify_all();
  for (const std::shared_ptr<Job>& job : jobs) job->run_errands(lock, ticks);
}

}  // namespace rw::control

#include "watchdog/hooks.hpp"

#include <pthread.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <cstdio>

#include "control/session.hpp"
#include "dispatch/comm.hpp"
#include "platform/threads.hpp"
#include "support/settings.hpp"
#include "watchdog/watchdog.hpp"

namespace rw::watchdog {
namespace {

// How the names begin of threads that never call Rankwise, nor end a wait that has no time limit:
// ours and the backends', the CUDA driver's, and PyTorch's event loops and monitors.
constexpr std::array<std::string_view, 9> library_threads{
    "rankwise-", "async",       "gloo_tcp_loop", "NCCL ",      "cuda-EvtHandlr",
    "cuda0",     "pt_tcpstore", "pt_nccl_",      "pt_data_pin"};

bool is_of_library(const std::string& name) {
  return std::ranges::any_of(library_threads, [&](std::string_view start) {
    return start == "async" ? name == start : name.starts_with(start);  // that one is UCX's
  });
}

class ThisProcess final : public Surroundings {
 public:
  [[nodiscard]] std::shared_ptr<record::Source> recorder_of(
      const control::Member& member) const override {
    return static_cast<const Comm&>(member).recorder();
  }

  [[nodiscard]] std::string find_free_thread(
      const std::vector<std::uint32_t>& blocked) const override {
    // Threads inherit the program's name, which may look like a library's.
    const std::optional<std::string> found =
        find_unparked_thread([&](int thread, const std::string& name) {
          return std::ranges::count(blocked, static_cast<std::uint32_t>(thread)) == 0 &&
                 (name == program_ || !is_of_library(name));
        });
    return !found ? "" : found->empty() ? "unknown" : *found;
  }

  [[nodiscard]] bool is_mid_batch() const override { return open_batches > 0; }

  void print(const std::string& lines) override { std::fputs((lines + '\n').c_str(), stderr); }

  [[nodiscard]] control::Clock::time_point now() const override { return control::Clock::now(); }

  std::atomic<int> open_batches = 0;
  Watchdog watchdog{*this};

 private:
  const std::string program_ = std::string(program_invocation_short_name).substr(0, 15);
};

ThisProcess& this_process() {
  // Never destroyed, and replaced in a forked child, where its lock may be held by nobody.
  static ThisProcess* state = [] {
    pthread_atfork(nullptr, nullptr, [] { state = new ThisProcess; });
    return new ThisProcess;
  }();
  return *state;
}

std::optional<std::chrono::nanoseconds> patience_from_setting() {
  const std::string text = lower_case(settings::watchdog.text());
  if (text == "0" || text == "off") return std::nullopt;
  return settings::watchdog.duration();
}

}  // namespace

void check_setting() { patience_from_setting(); }

void watch(const Job& job, const GroupIdentity& world) {
  const auto patience = patience_from_setting();
  if (!patience) return;
  const bool audits = job.checks && job.backend->name == "nccl";
  job.peers->listen(
      this_process().watchdog.watch({world, std::min(*patience, job.timeout / 2), audits}));
}

void throw_explained(std::uint64_t group, const Failure& failure) {
  if (!failure.finding_kind.empty() || failure.status < RW_ERROR_TIMEOUT) throw Failure(failure);
  throw this_process().watchdog.explained(group, failure);
}

void expect_timeout(std::uint64_t group, std::chrono::nanoseconds timeout) {
  this_process().watchdog.hasten(group, timeout / 2);
}

void begin_batch() { ++this_process().open_batches; }

void end_batch() { --this_process().open_batches; }

}  // namespace rw::watchdog

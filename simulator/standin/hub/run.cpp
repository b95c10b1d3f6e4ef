#include "standin/hub/run.hpp"

#include <fcntl.h>

#include <csignal>
#include <cstdio>
#include <thread>

#include "standin/hub/hub.hpp"
#include "standin/hub/program.hpp"
#include "support/settings.hpp"

namespace rw::standin {
namespace {

// A query that is held for a moment is answered as soon as its work ends, and a program that polls
// leaves the processor to the ranks that it waits for.
constexpr std::chrono::milliseconds hold_of_query(1);

void serve_until_closed(Hub& hub, int descriptor) {
  Machine& machine = hub.machine();
  for (;;) {
    const std::span<pollfd> polled = hub.descriptors(descriptor);
    poll(polled.data(), polled.size(), hub.has_queries() ? hold_of_query.count() : -1);
    if (polled.back().revents != 0) return;
    hub.serve();
    for (const Hub::Departure& departure : hub.take_departures()) {
      machine.end_process(*departure.process, {});
    }
    hub.cut_queries(Clock::now() - hold_of_query);
    for (const auto& [rank, obstacle] : std::exchange(machine.obstacles, {})) {
      std::fprintf(stderr, "rankwise: %s\n", printable(obstacle).c_str());
    }
    hub.dismiss_stopped_callers();
  }
}

void serve(Hub& hub, int descriptor) {
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, nullptr);  // they are the launcher's
  try {
    serve_until_closed(hub, descriptor);
  } catch (...) {
    std::fprintf(stderr, "rankwise: %s\n", current_failure().what());
  }
  hub.hang_up();
}

void print_findings(Machine& machine) {
  const sim::Report report = machine.engine.finish([](const sim::Process&) { return true; });
  for (const Finding& finding : report.findings) std::fputs(render_text(finding).c_str(), stderr);
}

}  // namespace

int run_job(JobSpec job) {
  check_linkage(job.command);
  const bool explains = settings::debug.flag();
  Hub hub({.keep_going = true}, explains);
  job.environment.insert(job.environment.end(), hub.variables().begin(), hub.variables().end());
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) {
    fail(RW_ERROR_SETUP, "cannot make a pipe ({}); raise `ulimit -n`", error_text());
  }
  const Descriptor notice(ends[0]);
  Descriptor running(ends[1]);
  std::thread server(serve, std::ref(hub), notice.get());
  const int status = rw::run_job(job);
  running.reset();
  server.join();
  if (explains) print_findings(hub.machine());
  return status;
}

}  // namespace rw::standin

// `sim::run`: checks the options, and runs the program on fibers once or many times.
#include <fmt/format.h>

#include <algorithm>

#include "faults/sweep.hpp"
#include "fiber/host.hpp"
#include "fiber/rescue.hpp"
#include "platform/scheduling.hpp"
#include "repeat/run_twice.hpp"
#include "support/failure.hpp"

namespace rw::sim {
namespace {

using rankwise::sim::Model;
using rankwise::sim::Options;
using rankwise::sim::Report;

std::string replay_of(const Options& options, const char* function, const Swept& swept) {
  const std::string& schedule = swept.outcome.report.schedule;
  std::string fields;
  if (options.ranks != 0) fields += fmt::format(".ranks = {}, ", options.ranks);
  if (!options.devices.empty())
    fields += fmt::format(".devices = {{{}}}, ", fmt::join(options.devices, ", "));
  if (options.model != Model::nccl)
    fields += fmt::format(".model = sim::Model::{}, ", to_string(options.model));
  fields += fmt::format(".seed = {}", options.seed);
  if (!schedule.empty()) {
    fields += fmt::format(", .schedule = \"{}\"", schedule);
  } else if (options.explore != 0) {
    fields += fmt::format(", .explore = {}", options.explore);
    if (options.strategy != rankwise::sim::Strategy::random)
      fields += fmt::format(", .strategy = sim::Strategy::{}", to_string(options.strategy));
  }
  if (!swept.faults.empty())
    fields += fmt::format(", .faults = {{\"{}\"}}", fmt::join(swept.faults, "\", \""));
  if (options.run_twice) fields += ", .run_twice = true";
  if (options.keep_going) fields += ", .keep_going = true";
  if (!options.allow.empty())
    fields += fmt::format(", .allow = {{\"{}\"}}", fmt::join(options.allow, "\", \""));
  if (options.stop_after != 0) fields += fmt::format(", .stop_after = {}", options.stop_after);
  if (options.timeout != Options{}.timeout)
    fields += fmt::format(", .timeout = std::chrono::nanoseconds({})", options.timeout.count());
  if (options.stack_bytes != Options{}.stack_bytes)
    fields += fmt::format(", .stack_bytes = {}", options.stack_bytes);
  return fmt::format("sim::{}({{{}}}, ...)", function, fields);
}

int workers_of(const Options& options) {
  if (options.threads < 0 || options.threads > most_workers) {
    fail(RW_ERROR_INVALID_ARGUMENT, "threads is {}; give from 1 to {}, or 0 for one a core",
         options.threads, most_workers);
  }
  return options.threads > 0 ? options.threads : usable_cores();
}

Outcome run_or_search(const Options& options, const std::vector<ProcessSlot>& layout,
                      const Program& program, int workers, bool shows_progress) {
  const std::function<Outcome(const Trial&)> once = [&](const Trial& trial) {
    return run_fibers(options, layout, program, trial);
  };
  if (!wants_search(options)) return run_and_repeat(options, nullptr, once);
  const Rescue::Standby standby;
  const auto run = [&](const Schedule& schedule, int worker) {
    if (worker != 0) {
      thread_local const Rescue::Standby until_the_worker_ends;
    }
    return run_and_repeat(options, &schedule, once);
  };
  SearchHost host{run, workers};
  if (!shows_progress) host.progress = [](const Progress&) {};
  return search(options, host);
}

Report simulate(const Options& options, const char* function, const Program& program) {
  try {
    constexpr std::size_t least_stack = std::size_t{64} * 1024;
    if (options.stack_bytes < least_stack || options.stack_bytes > (std::size_t{1} << 40)) {
      fail(RW_ERROR_INVALID_ARGUMENT, "stack_bytes is {}; give each rank from 64 KiB to 1 TiB",
           options.stack_bytes);
    }
    if (options.timeout.count() < 0) {
      fail(RW_ERROR_INVALID_ARGUMENT,
           "the timeout is negative; give a positive one, or 0 for none");
    }
    const bool is_unsized = options.ranks == 0 && options.devices.empty();
    const std::vector<ProcessSlot> layout =
        plan_layout(is_unsized ? 4 : options.ranks, options.devices);
    int ranks = 0;
    for (const ProcessSlot& slot : layout) ranks += slot.node_devices / slot.local_count;
    const bool sweeps = wants_sweep(options, ranks);
    const auto run = [&](const Options& one, int threads) {
      return run_or_search(one, layout, program, threads, !sweeps);
    };
    Swept swept = run_with_faults(options, {run, workers_of(options)});
    swept.outcome.report.replay = replay_of(options, function, swept);
    return std::move(swept.outcome.report);
  } catch (const Failure& failure) {
    throw rankwise::Error(static_cast<rankwise::Status>(failure.status), failure.what());
  }
}

}  // namespace
}  // namespace rw::sim

namespace rankwise::sim {

// Opening is not the user's call, so it has no line.
static constexpr Site nowhere{nullptr, 0};

Report run(const Options& options, const std::function<void(Communicator&)>& program) {
  Options one_rank_each = options;
  if (options.ranks == 0) {
    for (const int count : options.devices)
      one_rank_each.ranks += std::clamp(count, 0, rw::most_ranks);
  }
  return rw::sim::simulate(one_rank_each, "run", [&](const Config& config) {
    Communicator comm = open(config, nowhere);
    program(comm);
  });
}

Report run_processes(const Options& options,
                     const std::function<void(std::span<Communicator>)>& program) {
  return rw::sim::simulate(options, "run_processes", [&](const Config& config) {
    std::vector<Communicator> comms = open_all(config, nowhere);
    program(comms);
  });
}

}  // namespace rankwise::sim

#include "launch/run.hpp"

#include <cstdlib>

#include "arguments.hpp"
#include "commands.hpp"
#include "rankwise/open.hpp"
#include "rendezvous/stores.hpp"
#include "standin/hub/run.hpp"
#include "support/failure.hpp"
#include "support/settings.hpp"
#include "support/text.hpp"

namespace rw::cli {
namespace {

// One error from the launcher is better than the same from every rank.
void check_that_it_opens(const std::string& backend, bool standin) {
  if (backend.empty()) refuse("--backend", "", "a plugin's name or path; see `rankwise info`");
  if (lower_case(backend) == "sim") {
    fail(RW_ERROR_INVALID_ARGUMENT,
         "`rankwise run` is for real backends; simulate with `rankwise sim [OPTIONS] PROGRAM`");
  }
  if (standin) return;                                // this process would load the real libraries
  setenv(settings::network_interface.name, "lo", 1);  // as the ranks will have it
  // The trial is no job, and must not leave a record among those of the real one.
  const std::string record_dir = settings::record_dir.text();
  unsetenv(settings::record_dir.name);
  const rankwise::Communicator alone =
      rankwise::open({.backend = backend, .store = make_memory_store(), .process_count = 1});
  if (!record_dir.empty()) setenv(settings::record_dir.name, record_dir.c_str(), 1);
}

}  // namespace

std::string RunArguments::chosen_backend() const {
  return backend.value_or(standin ? "nccl" : settings::backend.text());
}

int run(const JobArguments& job, const RunArguments& arguments) {
  const JobSpec spec{
      .processes = parse_ranks(job, most_ranks),
      .devices = parse_counts("--devices", job.devices),
      .backend = arguments.chosen_backend(),
      .command = command_for(job),
      .max_failures = parse_number("--max-failures", arguments.max_failures.value_or("0"), 0)};
  check_that_it_opens(spec.backend, arguments.standin);
  return arguments.standin ? standin::run_job(spec) : run_job(spec);
}

}  // namespace rw::cli

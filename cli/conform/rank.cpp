#include <fmt/core.h>

#include <cstdio>

#include "conform.hpp"
#include "journal.hpp"
#include "rankwise/open.hpp"
#include "trial.hpp"

namespace rw::conform {
namespace {

// False if the backend refused a case that it may.
bool attempt(const Case& each, Trial& trial) {
  try {
    each.run(trial);
    return true;
  } catch (const rankwise::Error& error) {
    const bool may_refuse = each.is_optional_on_devices && trial.on_devices;
    if (!may_refuse || error.status() != rankwise::Status::unsupported) throw;
    return false;
  }
}

int run_cases(rankwise::Communicator& comm, JournalWriter& journal) {
  const bool on_devices = comm.empty<float>({1}).buffer().c_buffer().memory == RW_MEMORY_DEVICE;
  const Cases cases = all_cases(comm.size());
  for (std::size_t index = 0; index < cases.size(); ++index) {
    journal.begin_case(index);
    Trial trial(comm, on_devices);
    try {
      if (!attempt(cases[index], trial)) journal.note_refusal();
    } catch (const std::exception& error) {
      // The ranks may now be out of step, so later cases would prove nothing.
      journal.note_problem(error.what());
      return 1;
    }
    if (!trial.problem().empty()) journal.note_problem(trial.problem());
  }
  journal.finish();
  return 0;  // also after wrong values, or the launcher would stop the other ranks
}

}  // namespace

int run_rank(const std::vector<std::string>& arguments) {
  if (arguments.size() != 1) {
    std::fputs("conform-rank is started by `rankwise conform`; run that instead\n", stderr);
    return 2;
  }
  try {
    rankwise::Communicator comm = rankwise::open();
    JournalWriter journal(arguments[0], comm.rank());
    return run_cases(comm, journal);
  } catch (const std::exception& error) {
    fmt::print(stderr, "{}\n", error.what());
    return 2;
  }
}

}  // namespace rw::conform

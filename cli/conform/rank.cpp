#include <fmt/core.h>

#include <cstdio>

#include "conform.hpp"
#include "journal.hpp"
#include "rankwise/open.hpp"
#include "trial.hpp"

namespace rw::conform {
namespace {

int run_cases(rankwise::Communicator& comm, JournalWriter& journal) {
  const Cases cases = all_cases(comm.size());
  for (std::size_t index = 0; index < cases.size(); ++index) {
    journal.begin_case(index);
    Trial trial(comm);
    try {
      cases[index].run(trial);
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

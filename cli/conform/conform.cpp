#include "conform.hpp"

#include <fmt/core.h>

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <filesystem>

#include "journal.hpp"
#include "launch.hpp"
#include "support/failure.hpp"
#include "support/text.hpp"
#include "trial.hpp"

namespace rw::conform {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t most_failures_shown = 25;

class ScratchFolder {
 public:
  ScratchFolder() : path_(fs::temp_directory_path() / "rankwise-conform-XXXXXX") {
    if (mkdtemp(path_.data()) == nullptr) {
      fail(RW_ERROR_SETUP, "cannot create {}: {}; set TMPDIR to a writable folder",
           printable(path_), std::strerror(errno));
    }
  }
  ~ScratchFolder() {
    std::error_code ignored;
    fs::remove_all(path_, ignored);
  }
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;

  [[nodiscard]] const std::string& path() const { return path_; }

 private:
  std::string path_;
};

void check_rank_counts(const std::vector<int>& rank_counts) {
  for (const int ranks : rank_counts) {
    if (ranks < 1 || ranks > most_suite_ranks) {
      fail(RW_ERROR_SETUP, "the suite cannot run on {} ranks; give counts from 1 to {}", ranks,
           most_suite_ranks);
    }
  }
}

struct Tally {
  std::size_t cases = 0;
  std::size_t failed = 0;
  std::size_t refused = 0;
  std::size_t not_run = 0;
  bool ended_badly = false;

  [[nodiscard]] bool passed() const { return failed == 0 && not_run == 0 && !ended_badly; }

  void print(std::string_view subject) const {
    std::string line = fmt::format("{}: {} of {} cases passed", subject,
                                   cases - failed - refused - not_run, cases);
    if (refused > 0) line += fmt::format(", {} optional ones refused", refused);
    if (failed > 0) line += fmt::format(", {} FAILED", failed);
    if (not_run > 0) line += fmt::format(", {} not run", not_run);
    if (ended_badly && failed == 0) line += ", but the job FAILED";
    fmt::print("{}\n", line);
    std::fflush(stdout);
  }
};

/// Prints the cases that failed.
Tally judge(const std::string& folder, int ranks) {
  const Cases cases = all_cases(ranks);
  std::map<std::size_t, std::vector<std::string>> failures;
  std::size_t judged = cases.size();  // how many every rank got through or failed in
  std::map<std::size_t, int> refusals;
  for (int rank = 0; rank < ranks; ++rank) {
    Journal journal = read_journal(folder, rank);
    for (const std::size_t index : journal.refused) ++refusals[index];
    if (!journal.finished) {
      judged = std::min(judged, journal.last_begun ? *journal.last_begun + 1 : 0);
      if (journal.last_begun) journal.problems.emplace(*journal.last_begun, "stopped in this case");
    }
    for (const auto& [index, problem] : journal.problems) {
      failures[index].push_back(fmt::format("rank {}: {}", rank, problem));
    }
  }
  Tally tally{.cases = cases.size(), .not_run = cases.size() - judged};
  for (const auto& [index, count] : refusals) {
    if (index >= judged) continue;
    if (count < ranks) failures[index].push_back(fmt::format("only {} refused it", count));
    if (!failures.contains(index)) ++tally.refused;
  }
  for (const auto& [index, problems] : failures) {
    if (index >= judged) --tally.not_run;
    if (++tally.failed > most_failures_shown) continue;
    fmt::print("FAILED on {}: {}\n", counted(ranks, "rank"), cases.at(index).name);
    for (const std::string& problem : problems) fmt::print("  {}\n", problem);
  }
  if (tally.failed > most_failures_shown) {
    fmt::print("and {} more\n", tally.failed - most_failures_shown);
  }
  return tally;
}

bool was_interrupted(int status) {
  return status == 128 + SIGINT || status == 128 + SIGTERM || status == 128 + SIGHUP;
}

int run_suite(const Subject& subject, const std::vector<int>& rank_counts) {
  check_rank_counts(rank_counts);
  check_can_start(subject);
  Tally total;
  for (const int ranks : rank_counts) {
    const ScratchFolder folder;
    const std::vector<std::string> command{fs::read_symlink("/proc/self/exe"), "conform-rank",
                                           folder.path()};
    const int status = launch(subject, ranks, command);
    if (was_interrupted(status)) return status;
    Tally tally = judge(folder.path(), ranks);
    tally.ended_badly = status != 0;
    tally.print(counted(ranks, "rank"));
    total.cases += tally.cases;
    total.failed += tally.failed;
    total.refused += tally.refused;
    total.not_run += tally.not_run;
    total.ended_badly |= tally.ended_badly;
  }
  total.print(printable(subject.backend));
  return total.passed() ? 0 : 1;
}

}  // namespace

int run(const Subject& subject, const std::vector<int>& rank_counts) {
  try {
    return run_suite(subject, rank_counts.empty() ? std::vector{1, 2, 3, 5} : rank_counts);
  } catch (const std::exception& error) {
    fmt::print(stderr, "rankwise: {}\n", error.what());
    return 2;
  }
}

}  // namespace rw::conform

#include "journal.hpp"

#include "support/failure.hpp"
#include "support/text.hpp"

namespace rw::conform {
namespace {

// Each line begins with one of these.
constexpr char case_mark = 'c';
constexpr char problem_mark = 'p';
constexpr char refusal_mark = 'r';
constexpr char finish_mark = 'f';

}  // namespace

JournalWriter::JournalWriter(const std::filesystem::path& folder, int rank)
    : file_(folder / std::to_string(rank)) {
  if (!file_) fail(RW_ERROR_SETUP, "cannot write in {}", printable(folder.string()));
  file_ << std::unitbuf;
}

void JournalWriter::begin_case(std::size_t index) {
  file_ << fmt::format("{}{}\n", case_mark, index);
}

void JournalWriter::note_problem(std::string_view problem) {
  file_ << fmt::format("{}{}\n", problem_mark, printable(problem.substr(0, problem.find('\n'))));
}

void JournalWriter::note_refusal() { file_ << refusal_mark << '\n'; }

void JournalWriter::finish() { file_ << finish_mark << '\n'; }

Journal read_journal(const std::filesystem::path& folder, int rank) {
  Journal journal;
  std::ifstream file(folder / std::to_string(rank));
  for (std::string line; std::getline(file, line) && !line.empty();) {
    const std::string rest = line.substr(1);
    if (line[0] == case_mark) journal.last_begun = parse_integer(rest);
    if (line[0] == problem_mark && journal.last_begun) journal.problems[*journal.last_begun] = rest;
    if (line[0] == refusal_mark && journal.last_begun) journal.refused.insert(*journal.last_begun);
    if (line[0] == finish_mark) journal.finished = true;
  }
  return journal;
}

}  // namespace rw::conform

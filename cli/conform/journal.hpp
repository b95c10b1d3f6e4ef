// How ranks report to the command: in files, as the backend on trial cannot be trusted to carry
// results, and case by case, so that a crash is placed too.
#pragma once

#include <cstddef>
#include <filesystem>
#include <fstream>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>

namespace rw::conform {

class JournalWriter {
 public:
  JournalWriter(const std::filesystem::path& folder, int rank);

  void begin_case(std::size_t index);
  void note_problem(std::string_view problem);
  void note_refusal();
  void finish();

 private:
  std::ofstream file_;
};

struct Journal {
  std::map<std::size_t, std::string> problems;  // by case
  std::set<std::size_t> refused;
  std::optional<std::size_t> last_begun;
  bool finished = false;
};

/// Empty if the rank never opened its communicator.
Journal read_journal(const std::filesystem::path& folder, int rank);

}  // namespace rw::conform

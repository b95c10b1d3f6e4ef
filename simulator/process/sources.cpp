#include "process/sources.hpp"

#include <filesystem>
#include <fstream>
#include <map>

namespace rw::sim {
namespace {

constexpr std::uintmax_t largest_file = std::uintmax_t{16} << 20;
constexpr std::size_t longest_quote = 160;

std::string trimmed(std::string_view line) {
  constexpr std::string_view blanks = " \t\r\f";
  line.remove_prefix(std::min(line.find_first_not_of(blanks), line.size()));
  line = line.substr(0, line.find_last_not_of(blanks) + 1);
  if (line.size() <= longest_quote) return std::string(line);
  std::size_t end = longest_quote;
  while (end > 0 && (line[end] & 0xC0) == 0x80) --end;  // not within a UTF-8 character
  return std::string(line.substr(0, end)) + "...";
}

// None unless it is a regular file, as reading a pipe or a device might never end.
std::vector<std::string> lines_of(const std::string& path) {
  std::error_code error;
  if (std::filesystem::file_size(path, error) > largest_file || error) return {};
  std::ifstream file(path, std::ios::binary);
  std::vector<std::string> lines;
  for (std::string line; std::getline(file, line);) lines.push_back(trimmed(line));
  return lines;
}

}  // namespace

void quote_sources(rankwise::sim::Report& report) {
  std::map<std::string, std::vector<std::string>> files;
  const auto quote = [&](auto& place) {
    const auto [file, is_new] = files.try_emplace(place.file);
    if (is_new) file->second = lines_of(place.file);
    if (place.line >= 1 && place.line <= std::ssize(file->second)) {
      place.source = file->second[static_cast<std::size_t>(place.line) - 1];
    }
  };
  for (rankwise::Finding& finding : report.findings) {
    for (auto& call : finding.calls) quote(call);
    if (finding.origin) quote(*finding.origin);
  }
  for (auto& call : report.waiting) quote(call);
}

}  // namespace rw::sim

#include "picture/sources.hpp"

#include <algorithm>
#include <array>
#include <filesystem>
#include <fstream>

namespace rw::picture {
namespace {

constexpr std::uintmax_t largest_file = std::uintmax_t{16} << 20;
constexpr std::size_t longest_line = 200;
constexpr std::string_view blanks = " \t\r\f";

std::string tidied(std::string_view line) {
  line = line.substr(0, line.find_last_not_of(blanks) + 1);
  std::size_t end = std::min(line.size(), longest_line);
  while (end > 0 && end < line.size() && (line[end] & 0xC0) == 0x80) --end;  // within a character
  std::string text;
  for (const char letter : line.substr(0, end))
    text += letter == '\t' ? "    " : std::string{letter};
  return end < line.size() ? text + "..." : text;
}

bool has_source_extension(const std::filesystem::path& path) {
  constexpr std::array<std::string_view, 20> extensions{
      ".py", ".pyx", ".c",   ".C",   ".cc",  ".cpp", ".cxx", ".c++", ".cppm", ".cu",
      ".h",  ".hh",  ".hpp", ".hxx", ".cuh", ".inc", ".inl", ".ipp", ".tpp",  ".rs"};
  return std::ranges::find(extensions, path.extension().string()) != extensions.end();
}

// A record from elsewhere may name any file, and reports are passed on, so only programs are read.
// And only regular files, as reading a pipe or a device might never end.
std::vector<std::string> read_program(const std::string& path) {
  std::error_code error;
  if (std::filesystem::file_size(path, error) > largest_file || error) return {};
  std::ifstream file(path, std::ios::binary);
  if (!has_source_extension(path) && (file.get() != '#' || file.get() != '!')) return {};
  file.seekg(0);
  std::vector<std::string> lines;
  for (std::string line; std::getline(file, line);) {
    if (lines.empty() && line.starts_with("\xEF\xBB\xBF")) line.erase(0, 3);
    lines.push_back(tidied(line));
  }
  return lines;
}

}  // namespace

const std::vector<std::string>& Sources::lines_of(const std::string& path) {
  const auto [file, is_new] = files_.try_emplace(path);
  if (is_new) file->second = read_program(path);
  return file->second;
}

void quote_sources(rankwise::sim::Report& report) {
  Sources sources;
  const auto quote = [&](auto& place) {
    const std::vector<std::string>& lines = sources.lines_of(place.file);
    if (place.line < 1 || place.line > std::ssize(lines)) return;
    place.source = lines[static_cast<std::size_t>(place.line) - 1];
    place.source.erase(0, place.source.find_first_not_of(blanks));
  };
  for (rankwise::Finding& finding : report.findings) {
    for (auto& call : finding.calls) quote(call);
    if (finding.origin) quote(*finding.origin);
  }
  for (auto& call : report.waiting) quote(call);
  for (auto& call : report.faults) quote(call);
  for (auto& call : report.choices) quote(call);
}

}  // namespace rw::picture

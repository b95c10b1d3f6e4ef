#include <fmt/format.h>

#include <filesystem>
#include <map>
#include <vector>

#include "loader/backend.hpp"
#include "platform/shared_library.hpp"
#include "support/failure.hpp"
#include "support/settings.hpp"
#include "support/text.hpp"

namespace rw {
namespace {

namespace fs = std::filesystem;

std::vector<std::string> search_path() {
  std::vector<std::string> folders = split(settings::plugin_path.text(), ':');
  std::erase(folders, "");
  const fs::path own = library_folder(reinterpret_cast<const void*>(&search_path));
  folders.push_back(own / "rankwise");
  folders.push_back(own);
  return folders;
}

std::map<std::string, std::string> plugin_files() {
  constexpr std::string_view prefix = "librankwise-";
  std::map<std::string, std::string> files;
  for (const std::string& folder : search_path()) {
    std::error_code unreadable;
    for (const fs::directory_entry& entry : fs::directory_iterator(folder, unreadable)) {
      const std::string stem = entry.path().stem();
      if (!stem.starts_with(prefix) || entry.path().extension() != ".so") continue;
      files.emplace(lower_case(stem.substr(prefix.size())), entry.path());
    }
  }
  return files;
}

}  // namespace

std::string find_plugin(const std::string& name_or_path) {
  if (name_or_path.find('/') != std::string::npos || name_or_path.ends_with(".so")) {
    std::error_code unreadable;
    if (!fs::is_regular_file(name_or_path, unreadable)) {
      fail(RW_ERROR_SETUP, "there is no plugin file {}; check the path, or give a backend's name",
           printable(name_or_path));
    }
    return fs::absolute(name_or_path);
  }
  const auto files = plugin_files();
  if (const auto found = files.find(lower_case(name_or_path)); found != files.end()) {
    return found->second;
  }
  std::vector<std::string> names;
  names.reserve(files.size());
  for (const auto& [name, path] : files) names.push_back(name);
  if (names.empty()) names.emplace_back("none");
  throw Failure(RW_ERROR_SETUP,
                printable(fmt::format(
                    "there is no backend \"{}\" (found: {}); check the name, or add the folder of "
                    "librankwise-{}.so to {}. Searched {}",
                    name_or_path, fmt::join(names, ", "), lower_case(name_or_path),
                    settings::plugin_path.name, fmt::join(search_path(), ", "))));
}

void for_each_plugin(
    const std::function<void(const std::string& name, const std::string& path)>& visit) {
  for (const auto& [name, path] : plugin_files()) visit(name, path);
}

}  // namespace rw

#pragma once

#include <functional>
#include <string>

#include "rankwise/plugin.h"

namespace rw {

/// A plugin that is loaded and initialised. It lasts until the process ends.
struct Backend {
  rw_plugin table{};  // entries that the plugin predates are null
  std::string name;

  [[nodiscard]] bool direct() const { return (table.flags & RW_PLUGIN_DIRECT) != 0; }
};

/// Checks and initialises a table. `origin` names it in errors.
const Backend& adopt_backend(const rw_plugin* table, const std::string& origin);

/// The file of a plugin given by name or by path.
std::string find_plugin(const std::string& name_or_path);

const Backend& load_backend(const std::string& path);

/// Visits the first plugin file of each name on the search path, in order of name.
void for_each_plugin(const std::function<void(const std::string& name, const std::string& path)>&);

}  // namespace rw

#include <fmt/core.h>

#include <cstdlib>

#include "commands.hpp"
#include "rankwise/error.hpp"
#include "support/settings.hpp"
#include "support/text.hpp"

namespace rw::cli {
namespace {

void describe_plugin(void* context, const rw_plugin_status* plugin) {
  std::string& text = *static_cast<std::string*>(context);
  const bool loaded = plugin->problem == nullptr;
  text += fmt::format(
      "  {:<8} {}\n           {}\n", printable(or_empty(plugin->name)),
      loaded ? printable(or_empty(plugin->version)) : "did not load: " + printable(plugin->problem),
      printable(or_empty(plugin->path)));
}

std::string describe_value(const Setting& setting) {
  const std::string value = printable(setting.text());
  if (value.empty()) return " (not set)";
  if (&setting == &settings::token) return " (set, and not shown)";
  return "=" + value + (or_empty(std::getenv(setting.name)).empty() ? " (default)" : "");
}

}  // namespace

int print_info() {
  std::string plugins;
  rankwise::detail::check(rw_list_plugins(describe_plugin, &plugins));
  if (plugins.empty()) plugins = "  none found; set RANKWISE_PLUGIN_PATH to their folder\n";
  fmt::print("rankwise {}\n\nPlugins:\n{}\nSettings:\n", rw_version(), plugins);
  for (const Setting* setting : settings::all) {
    fmt::print("  {}{}\n      {}\n", setting->name, describe_value(*setting), setting->help);
  }
  return 0;
}

}  // namespace rw::cli

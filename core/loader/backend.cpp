#include "loader/backend.hpp"

#include <algorithm>
#include <cstring>
#include <map>
#include <mutex>

#include "dispatch/error.hpp"
#include "loader/services.hpp"
#include "platform/shared_library.hpp"
#include "support/text.hpp"

namespace rw {
namespace {

constexpr std::size_t required_size = offsetof(rw_plugin, is_native);

const char* missing_entry(const rw_plugin& table) {
  if (table.name == nullptr) return "name";
  if (table.init == nullptr) return "init";
  if (table.open == nullptr) return "open";
  if (table.close == nullptr) return "close";
  if (table.submit == nullptr) return "submit";
  if (table.progress == nullptr && table.abort == nullptr) return "progress";
  if ((table.flags & RW_PLUGIN_DIRECT) != 0 && table.abort == nullptr) return "abort";
  if (table.map_peers != nullptr && table.abort == nullptr) return "abort";
  if (table.begin_batch != nullptr && table.end_batch == nullptr) return "end_batch";
  if (table.end_batch != nullptr && table.begin_batch == nullptr) return "begin_batch";
  if (table.allocate != nullptr && table.deallocate == nullptr) return "deallocate";
  if (table.allocate != nullptr && table.copy == nullptr) return "copy";
  return nullptr;
}

rw_plugin checked_copy(const rw_plugin* table, const std::string& origin) {
  constexpr const char* remedy = "rebuild it against this version's rankwise/plugin.h";
  if (table == nullptr) fail(RW_ERROR_SETUP, "{} gives no plugin table; {}", origin, remedy);
  if (table->abi != RW_PLUGIN_ABI) {
    fail(RW_ERROR_SETUP, "{} has plugin ABI version {}, and this Rankwise loads version {}; {}",
         origin, table->abi, int{RW_PLUGIN_ABI}, remedy);
  }
  if (table->struct_size < required_size) {
    fail(RW_ERROR_SETUP, "{} has a table of {} bytes, too short for the required entries; {}",
         origin, table->struct_size, remedy);
  }
  rw_plugin copy{};
  std::memcpy(&copy, table, std::min<std::size_t>(table->struct_size, sizeof copy));
  if ((copy.flags & ~std::uint64_t{RW_PLUGIN_DIRECT}) != 0) {
    fail(RW_ERROR_SETUP, "{} needs a newer Rankwise; upgrade, or {}", origin, remedy);
  }
  if (const char* entry = missing_entry(copy)) {
    fail(RW_ERROR_SETUP, "{} lacks the entry `{}`; rankwise/plugin.h says which are required",
         origin, entry);
  }
  return copy;
}

}  // namespace

const Backend& adopt_backend(const rw_plugin* table, const std::string& origin) {
  struct Adopted {
    Backend backend;
    ErrorPtr init_error;
  };
  static std::mutex mutex;
  static auto& adopted = *new std::map<const rw_plugin*, Adopted>;  // outlives users' statics

  const std::lock_guard lock(mutex);
  auto found = adopted.find(table);
  if (found == adopted.end()) {
    const rw_plugin copy = checked_copy(table, origin);
    ErrorPtr error(copy.init(&services()));
    found = adopted.emplace(table, Adopted{{copy, lower_case(copy.name)}, std::move(error)}).first;
  }
  if (const ErrorPtr& error = found->second.init_error) {
    fail(RW_ERROR_SETUP, "{} cannot run here: {}", origin, error->what());
  }
  return found->second.backend;
}

const Backend& load_backend(const std::string& path) {
  const std::string origin = "the plugin " + printable(path);
  void* entry = nullptr;
  try {
    entry = find_symbol(open_shared_library(path), "rw_plugin_entry");
  } catch (const Failure& failure) {
    fail(RW_ERROR_SETUP, "{} does not load: {}; reinstall it and the libraries that it needs",
         origin, failure.what());
  }
  if (entry == nullptr) {
    fail(RW_ERROR_SETUP,
         "{} is not a Rankwise plugin, as it does not export rw_plugin_entry; `rankwise info` "
         "lists the plugins",
         printable(path));
  }
  return adopt_backend(reinterpret_cast<decltype(&rw_plugin_entry)>(entry)(), origin);
}

}  // namespace rw

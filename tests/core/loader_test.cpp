// Finding plugins, and refusing those that cannot be used.
#include <dlfcn.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <list>

#include "core/ranks.hpp"
#include "rankwise/plugin.h"

using namespace rankwise;
namespace fs = std::filesystem;

namespace {

class PluginPath {
 public:
  explicit PluginPath(const std::string& folders) { setenv(name, folders.c_str(), 1); }
  ~PluginPath() { unsetenv(name); }
  PluginPath(const PluginPath&) = delete;
  PluginPath& operator=(const PluginPath&) = delete;

 private:
  static constexpr const char* name = "RANKWISE_PLUGIN_PATH";
};

std::string backend_opened_by(const std::string& name) {
  Communicator comm = open({.backend = name, .process_count = 1});
  test::check_usable(comm);
  return std::string(comm.backend());
}

void check_refused(const std::string& name, const std::string& words) {
  test::check_fails(Status::setup, words, [&] { backend_opened_by(name); });
}

// A working plugin's table, to spoil. It lasts as long as the process, as a table must.
rw_plugin& working_table() {
  static std::list<rw_plugin> tables;
  void* entry = dlsym(dlopen(MINIMAL_PLUGIN, RTLD_NOW), "rw_plugin_entry");
  return tables.emplace_back(*reinterpret_cast<decltype(&rw_plugin_entry)>(entry)());
}

void check_table_refused(const std::string& words, void (*spoil)(rw_plugin&)) {
  rw_plugin& table = working_table();
  spoil(table);
  test::check_fails(Status::setup, words, [&] {
    const Communicator comm = open({.plugin = &table, .process_count = 1});
  });
}

}  // namespace

TEST_CASE("a plugin is found by its path, or by its name in any letter case on the search path") {
  CHECK(backend_opened_by(MINIMAL_PLUGIN) == "minimal");
  const test::TempDir folder;
  fs::copy_file(MINIMAL_PLUGIN, folder / "librankwise-Mine.so");
  check_refused("mine", "there is no backend");
  const PluginPath path(":" + folder / "absent" + "::" + folder.path() + ":");
  for (const char* name : {"mine", "MINE", "Mine"}) CHECK(backend_opened_by(name) == "minimal");
}

TEST_CASE("earlier folders hide later ones, and all hide the library's own") {
  const test::TempDir good;
  const test::TempDir bad;
  fs::copy_file(MINIMAL_PLUGIN, good / "librankwise-sim.so");
  fs::copy_file(OTHER_ABI_PLUGIN, bad / "librankwise-sim.so");
  check_refused("sim", "start it with `rankwise sim PROGRAM`");
  {
    const PluginPath path(good.path() + ":" + bad.path());
    CHECK(backend_opened_by("sim") == "minimal");
  }
  const PluginPath path(bad.path() + ":" + good.path());
  check_refused("sim", bad / "librankwise-sim.so");
}

TEST_CASE("an unknown backend is refused, with those that exist and where they were sought") {
  const test::TempDir folder;
  const PluginPath path(folder.path());
  for (const std::string& words :
       {std::string("no backend \"Glue\" (found: "), std::string("sim"),
        "Searched " + folder.path(), std::string("librankwise-glue.so to RANKWISE_PLUGIN_PATH")}) {
    check_refused("Glue", words);
  }
}

TEST_CASE("a path that holds no plugin is refused") {
  const test::TempDir folder;
  check_refused(folder / "absent.so", "there is no plugin file " + folder / "absent.so");
  check_refused(folder.path(), "there is no plugin file");
  std::ofstream(folder / "empty.so").flush();
  check_refused(folder / "empty.so", "it is not a shared library");
  std::ofstream(folder / "text.so") << std::string(5000, 'x');
  check_refused(folder / "text.so", "it is not a shared library");
  check_refused(test::built("lib/librankwise.so"), "does not export rw_plugin_entry");
  check_refused(UNLINKED_PLUGIN, "vendor_library_function");
}

TEST_CASE("a plugin that is cut short anywhere is refused, or has lost nothing that is loaded") {
  const test::TempDir folder;
  const std::string whole = test::read_file(MINIMAL_PLUGIN);
  int truncated = 0;
  for (std::size_t size = 10; size < whole.size(); size += size / 8) {
    const std::string path = folder / (std::to_string(size) + ".so");
    std::ofstream(path, std::ios::binary) << whole.substr(0, size);
    const auto error = test::error_of([&] { backend_opened_by(path); });
    if (!error) continue;
    CHECK(test::contains(error->what(), "reinstall it"));
    truncated += test::contains(error->what(), "the file is truncated") ? 1 : 0;
  }
  CHECK(truncated > 30);
}

TEST_CASE("a plugin whose file header is damaged is refused") {
  const test::TempDir folder;
  // The ELF class, byte order, file type and machine, and the place and size of the segment table.
  for (const std::size_t offset : {4, 5, 16, 18, 37, 54}) {
    std::string bytes = test::read_file(MINIMAL_PLUGIN);
    bytes[offset] = static_cast<char>(~bytes[offset]);
    const std::string path = folder / (std::to_string(offset) + ".so");
    std::ofstream(path, std::ios::binary) << bytes;
    check_refused(path, "does not load");
  }
}

TEST_CASE("a plugin of another ABI version is refused, with both versions") {
  check_refused(OTHER_ABI_PLUGIN, "ABI version 2, and this Rankwise loads version 1; rebuild it");
}

TEST_CASE("a table that is incomplete, or whose init fails, is refused") {
  check_table_refused("too short", [](rw_plugin& table) { table.struct_size = 16; });
  check_table_refused("needs a newer Rankwise", [](rw_plugin& table) { table.flags = 1U << 20; });
  check_table_refused("`name`", [](rw_plugin& table) { table.name = nullptr; });
  check_table_refused("`submit`", [](rw_plugin& table) { table.submit = nullptr; });
  check_table_refused("`progress`", [](rw_plugin& table) { table.progress = nullptr; });
  check_table_refused("`end_batch`", [](rw_plugin& table) {
    table.struct_size = sizeof table;
    table.begin_batch = [] {};
  });
  check_table_refused("cannot run here: no driver", [](rw_plugin& table) {
    table.init = [](const rw_services* core) {
      return core->make_error(RW_ERROR_SETUP, "no driver");
    };
  });
}

TEST_CASE("entries beyond a table's size are never read") {
  rw_plugin& table = working_table();
  table.struct_size = offsetof(rw_plugin, is_native);
  table.survey = [](rw_node*) { return rw_error_create(RW_ERROR_SETUP, "survey was called"); };
  CHECK(open({.plugin = &table, .process_count = 1}).size() == 1);
}

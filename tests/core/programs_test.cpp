// Programs as users would build them: in C, from the manual, and against an installed tree.
#include <doctest/doctest.h>

#include <filesystem>

#include "support/command.hpp"

namespace {

using Words = std::vector<std::string>;

void check_says(const test::Outcome& outcome, const std::string& words, int status = 0) {
  INFO(outcome);
  CHECK(outcome.status == status);
  CHECK(outcome.says(words));
}

void check_runs_everywhere(const std::string& name, const std::string& words) {
  for (Words launcher : {Words{"sim"}, Words{"run", "--backend", MINIMAL_PLUGIN}}) {
    launcher.insert(launcher.end(), {"-n", "3", test::built("bin/tests/" + name)});
    check_says(test::rankwise_command(launcher), words);
  }
}

}  // namespace

TEST_CASE("the C API works from C") { check_runs_everywhere("c_program", "[2] ok"); }

TEST_CASE("the programs in docs/api.md run") {
  check_runs_everywhere("manual_cpp", "[2] 3 3");
  check_runs_everywhere("manual_c", "[2] 3 3");
}

TEST_CASE("an installed tree works after it has been moved, and uses nothing of the build") {
  const test::TempDir folder;
  const std::string tree = folder / "moved here";
  const std::string libraries = tree + "/" INSTALL_LIBDIR;
  const std::string command = tree + "/bin/rankwise";
  const Words install{CMAKE_COMMAND, "--install", test::built(""), "--prefix", folder / "first"};
  check_says(test::run(install), "librankwise.so");
  std::filesystem::rename(folder / "first", tree);

  const test::Outcome info = test::run({command, "info"});
  check_says(info, libraries + "/rankwise/librankwise-sim.so");
  CHECK_FALSE(info.says(test::built("")));

  const std::string program = folder / "program";
  Words compile{C_COMPILER,
                test::source("tests/core/c_program.c"),
                "-o",
                program,
                "-I" + tree + "/include",
                "-L" + libraries,
                "-lrankwise",
                "-Wl,-rpath," + libraries};
  if (*SANITIZERS != '\0') compile.emplace_back("-fsanitize=" SANITIZERS);
  check_says(test::run(compile), "");
  const test::Outcome simulated = test::run({command, "sim", "-n", "2", program});
  check_says(simulated, "[1] ok");
  CHECK_FALSE(simulated.says("not tracked"));
}

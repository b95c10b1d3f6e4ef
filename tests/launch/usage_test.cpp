#include <doctest/doctest.h>

#include <fstream>

#include "launch/launching.hpp"
#include "support/settings.hpp"

namespace test {
namespace {

void check_refused(const Words& arguments, std::string_view reason) {
  const Outcome outcome = rankwise_command(arguments);
  INFO(outcome);
  INFO(reason);
  CHECK(outcome.status == 2);
  CHECK(outcome.says(reason));
  CHECK_FALSE(outcome.says("[0] "));
}

TEST_CASE("the version and the help are printed") {
  CHECK(rankwise_command({"--version"}).output == "rankwise " VERSION "\n");
  const Outcome help = rankwise_command({"--help"});
  CHECK(help.status == 0);
  CHECK(help.says("conform"));
  CHECK_FALSE(help.says("conform-rank"));
  CHECK(rankwise_command({"sim", "--help"}).says("--keep-going"));
  CHECK(rankwise_command({"run", "-n", "2", "-h"}).says("--backend"));
}

TEST_CASE("a missing or unknown command is refused") {
  check_refused({}, "Usage");
  check_refused({"launch"}, "\"launch\"; give sim, run, replay, info, conform or bench");
  check_refused({"--fast"}, "--fast");
  check_refused({"info", "extra"}, "rankwise info --help");
  check_refused({"conform"}, "BACKEND is required");
  check_refused({"conform", "gloo", "-n", "2,x"}, "-n is \"2,x\"");
}

TEST_CASE("`run` and `sim` refuse a bad layout or program before starting anything") {
  const TempDir folder;
  std::ofstream(folder / "data") << "not a program\n";
  for (const std::string command : {"run", "sim"}) {
    if (command == "run" && GLOO_BUILT == 0) continue;  // it opens its backend first
    CAPTURE(command);
    for (const std::string count : {"0", "-1", "two", "1.5", "", "65537", "99999999999999999999"}) {
      check_refused({command, "-n", count, "echo"}, "-n is \"" + count + "\"");
    }
    for (const std::string devices : {"", "4,,1", "4,0", "4;1", "1,"}) {
      check_refused({command, "--devices", devices, "echo"}, "--devices is \"" + devices + "\"");
    }
    check_refused({command, "--devices", "65536,1", "echo"}, "65537 devices");
    check_refused({command, "-n", "4", "--devices", "2,1", "echo"}, "the nodes have 3 devices");
    check_refused({command, "-n", "1", "-n", "2", "echo"}, "-n has no value or several");
    check_refused({command, "-n"}, "-n has no value or several");
    check_refused({command, "--ranks", "2", "echo"}, "--ranks");
    check_refused({command, "-n", "2"}, "there is no program");
    check_refused({command, "-m"}, "-m has no module");
    check_refused({command, "no-such-program"}, "not on PATH");
    check_refused({command, folder / "absent"}, "No such file");
    check_refused({command, folder / "absent.py"}, "cannot read");
    check_refused({command, folder / "data"}, "chmod +x");
    check_refused({command, "--python", folder / "absent", "-m", "x"}, "cannot start");
    check_refused({command, "\033[2Jname"}, "\\x1b[2Jname");
  }
}

TEST_CASE("`run` checks the backend first") {
  check_refused({"run", "--backend", "glue", "echo"}, "glue");
  check_refused({"run", "--backend", "SIM", "echo"}, "`rankwise sim");
  check_refused({"run", "--backend", "", "echo"}, "rankwise info");
}

TEST_CASE("`sim` refuses bad options") {
  check_refused({"sim", "--model", "mpi", "echo"}, "nccl, gloo or ucx");
  check_refused({"sim", "--seed", "-1", "echo"}, "--seed is \"-1\"");
  check_refused({"sim", "--seed", "18446744073709551616", "echo"}, "--seed is");
  check_refused({"sim", "--stop-after", "0", "echo"}, "--stop-after is \"0\"");
  check_refused({"sim", "--timeout", "soon", "echo"}, "--timeout is \"soon\"");
  check_refused({"sim", "--allow", "everything", "echo"}, "everything");
}

TEST_CASE("`sim` checks the report's file first, and keeps an old one if it cannot start") {
  const TempDir folder;
  check_refused({"sim", "--report", folder / "absent/r.json", "echo"}, "cannot write the report");
  check_refused({"sim", "--report", folder.path(), "echo"}, "Is a directory");

  const std::string old = folder / "old.py";
  std::ofstream(old) << "old";
  check_refused({"sim", "--report", old, "no-such-program"}, "cannot start");
  check_refused({"sim", "--report", old, old}, "other than the program");
  CHECK(read_file(old) == "old");
  check_refused({"sim", "--report", folder / "new.json", "no-such-program"}, "cannot start");
  CHECK_FALSE(std::filesystem::exists(folder / "new.json"));
}

TEST_CASE("`sim` gives the verdict as its status, and the command that repeats the run") {
  const TempDir folder;
  const std::string report = folder / "report.json";
  const Words sim{"sim", "--report", report, "-n", "2"};

  CHECK(rankwise_command(sim + scripted({"open", "sum"})).status == 0);
  CHECK(contains(read_file(report), "\"clean\""));
  CHECK(rankwise_command(sim + Words{"--timeout", "200ms"} + scripted({"open", "hang"})).status ==
        3);
  CHECK(contains(read_file(report), "\"inconclusive\""));

  const Outcome bug = rankwise_command(
      sim + Words{"--model=UCX", "--allow", "never-waited", "--keep-going", "--allow", "deadlock"} +
      scripted({"open", "0:sum", "print=it's done"}));
  INFO(bug);
  CHECK(bug.status == 1);
  const std::string options =
      "rankwise sim -n 2 --model ucx --seed 0 --keep-going --allow never-waited --allow deadlock ";
  CHECK(bug.says(options));
  CHECK(bug.says(R"( open 0:sum 'print=it'\''s done')"));
  CHECK(contains(read_file(report), options));
}

TEST_CASE("`info` lists plugins, their problems and the settings") {
  const TempDir folder;
  std::ofstream(folder / "librankwise-broken.so") << "not a library";
  const Outcome outcome = rankwise_command(
      {"info"}, {{"RANKWISE_PLUGIN_PATH", folder.path()}, {"RANKWISE_TIMEOUT", "5\033s"}});
  INFO(outcome);
  CHECK(outcome.status == 0);
  CHECK(outcome.says("librankwise-sim.so"));
  CHECK(outcome.says("librankwise-gloo.so") == bool{GLOO_BUILT});
  CHECK(outcome.says("broken   did not load: "));
  CHECK(outcome.says("RANKWISE_TIMEOUT=5\\x1bs\n"));
  CHECK(outcome.says("RANKWISE_BACKEND=gloo (default)\n"));
  for (const rw::Setting* setting : rw::settings::all) CHECK(outcome.says(setting->help));
}

TEST_CASE("docs/settings.md lists every setting with its default") {
  const std::string page = read_file(source("docs/settings.md"));
  for (const rw::Setting* setting : rw::settings::all) {
    const std::string fallback = setting->fallback;
    const std::string row = std::string("| `") + setting->name + "` | " +
                            (fallback.empty() ? "none" : "`" + fallback + "`") + " |";
    CHECK_MESSAGE(contains(page, row), row);
  }
}

}  // namespace
}  // namespace test

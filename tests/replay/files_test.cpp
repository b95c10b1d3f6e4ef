// The command, on folders of Rankwise's own records.
#include <doctest/doctest.h>

#include <fstream>

#include "record/files.hpp"
#include "replay/jobs.hpp"
#include "support/command.hpp"

namespace {

using namespace test;
namespace fs = std::filesystem;

// Ranks 0 and 1 disagree on a length if `has_bug`.
std::vector<std::string> write_job(const TempDir& folder, bool has_bug, std::uint64_t id = 0xABC) {
  std::vector<std::string> paths;
  for (Rank& rank : job_of(3, "nccl")) {
    rank.all_reduce(10).all_reduce(20, has_bug && rank.history.rank == 1 ? 3 : 4).close().exit();
    rank.history.job = id;
    rank.history.started_ns = static_cast<std::int64_t>(id) * 1'000'000'000;
    paths.push_back(rw::record::write_record(folder.path(), rank.history));
  }
  return paths;
}

void overwrite(const std::string& path, std::streamoff at, char byte) {
  std::fstream(path, std::ios::in | std::ios::out | std::ios::binary).seekp(at).put(byte);
}

void expect(const Outcome& outcome, int status, std::string_view words) {
  INFO(outcome);
  CHECK(outcome.status == status);
  CHECK(outcome.says(words));
}

}  // namespace

TEST_CASE("replay prints the usual report, with the usual exit status and files") {
  const TempDir folder;
  write_job(folder, true);
  const std::string report = folder / "report.json";
  expect(rankwise_command({"replay", folder.path(), "--report", report, "--html", folder / "page"}),
         1, "error[count-mismatch]: ranks disagree on the length of all_reduce #2");
  const std::string json = read_file(report);
  CHECK(contains(json, R"("verdict": "bug")"));
  CHECK(contains(read_file(folder / "page"), "count-mismatch"));
  rankwise_command({"replay", folder.path(), "--report", report});
  CHECK(read_file(report) == json);
  expect(rankwise_command({"replay", "--allow", "count-mismatch", folder.path()}), 0, "waived");
}

TEST_CASE("a bad record is named, and the rest is diagnosed but never called clean") {
  for (const bool has_bug : {false, true}) {
    for (const std::string_view reason :
         {"truncated", "corrupt", "of format 2", "no usable record"}) {
      const TempDir folder;
      const std::string last = write_job(folder, has_bug).back();
      if (reason == "truncated") fs::resize_file(last, fs::file_size(last) - 100);
      if (reason == "corrupt") overwrite(last, 20, 'x');
      if (reason == "of format 2") overwrite(last, 8, 2);
      if (reason == "no usable record") fs::remove(last);
      const Outcome outcome =
          rankwise_command({"replay", folder.path(), "--html", folder / "page"});
      expect(outcome, has_bug ? 1 : 3, reason);
      CHECK(outcome.says(fs::exists(last) ? fs::path(last).filename().string() : "rank 2"));
    }
  }
}

TEST_CASE("of two jobs in a folder the latest is read, unless one is chosen") {
  const TempDir folder;
  write_job(folder, true, 0xA1);
  write_job(folder, false, 0xB2);
  expect(rankwise_command({"replay", folder.path()}), 3, "00000000000000b2, 00000000000000a1");
  expect(rankwise_command({"replay", folder.path(), "--job", "b2"}), 0, "clean");
  expect(rankwise_command({"replay", folder.path(), "--job", "a1"}), 1, "count-mismatch");
  expect(rankwise_command({"replay", folder.path(), "--job", "c3"}), 2, "no record of the job");
  expect(rankwise_command({"replay", folder.path(), "--job", "last"}), 2, "hexadecimal");
}

TEST_CASE("dumps beside records are named, and other files are not") {
  const TempDir folder;
  write_job(folder, false);
  std::ofstream(folder / "report_1.json") << R"({"verdict": "clean"})";
  expect(rankwise_command({"replay", folder.path()}), 0, "clean");
  std::ofstream(folder / "trace_0") << R"({"version": "2.10", "pg_config": {}, "entries": []})";
  expect(rankwise_command({"replay", folder.path()}), 3, "flight recorder, such as trace_0");
  expect(rankwise_command({"replay", folder.path(), "--job", "abc"}), 0, "such as trace_0");
}

TEST_CASE("a folder with nothing usable is inconclusive, and one with nothing at all is refused") {
  const TempDir folder;
  expect(rankwise_command({"replay"}), 2, "DIR");
  expect(rankwise_command({"replay", folder / "absent"}), 2, "No such file");
  expect(rankwise_command({"replay", folder.path()}), 2, "RANKWISE_RECORD_DIR");
  std::ofstream(folder / "empty.rwrec").flush();
  expect(rankwise_command({"replay", folder / "empty.rwrec"}), 2, "give the folder");
  expect(
      rankwise_command({"replay", folder.path(), "--html", folder / "a", "--trace", folder / "b"}),
      3, "empty.rwrec");
}

TEST_CASE("the launcher leaves no record of its own") {
  const TempDir folder;
  const Outcome outcome = rankwise_command({"run", "-n", "1", "--backend", "gloo", "printenv"},
                                           {{"RANKWISE_RECORD_DIR", folder.path()}});
  if (!fs::exists(built("lib/rankwise/librankwise-gloo.so"))) {
    MESSAGE("skipped, as the gloo plugin is not built");
    return;
  }
  expect(outcome, 0, "RANKWISE_RECORD_DIR=" + folder.path());
  CHECK(fs::is_empty(folder.path()));
}

TEST_CASE("a report is never written over a record") {
  const TempDir folder;
  const std::string record = write_job(folder, true).front();
  const std::string before = read_file(record);
  expect(rankwise_command({"replay", folder.path(), "--report", record}), 2, "--report");
  CHECK(read_file(record) == before);
}

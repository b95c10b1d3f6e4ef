// What a process leaves in RANKWISE_RECORD_DIR, however it ends.
#include <csignal>
#include <fstream>

#include "record/recording.hpp"

namespace test {
namespace {

namespace fs = std::filesystem;

Command start(const char* ending, const std::string& folder) {
  return Command({built("bin/tests/recorded_rank"), ending}, {{"RANKWISE_RECORD_DIR", folder}});
}

void await_block(const std::string& folder) {
  while (first_rank_in(folder).waits.empty()) std::this_thread::yield();
}

void check_has_every_call(const History& history) {
  const std::vector<Event> calls = calls_of(history);
  REQUIRE(calls.size() == 51);
  CHECK(calls.back().call.number == 50);
  CHECK(calls.back().call.label() == "loss");
  CHECK(rw::describe(calls.front().call.site) == "pipeline.cpp:20");
}

TEST_CASE("what a rank issued and waited for survives kill -9, also beside a forked child") {
  for (const char* ending : {"wait", "fork"}) {
    const TempDir folder;
    Command rank = start(ending, folder.path());
    rank.await_output("waiting");
    if (ending[0] == 'f') rank.await_output("forked");
    await_block(folder.path());
    CHECK(first_rank_in(folder.path()).ending.kind == Ending::Kind::running);
    kill(rank.pid(), SIGKILL);
    CHECK(rank.finish().status == 128 + SIGKILL);

    const History history = first_rank_in(folder.path());
    CHECK(history.ending.kind == Ending::Kind::vanished);
    check_has_every_call(history);
    CHECK(calls_of(history).front().state == Event::State::pending);
    CHECK(history.waits.at(0).state == Wait::State::blocked);
    CHECK(rw::describe(history.waits.at(0).site) == "pipeline.cpp:31");
  }
}

TEST_CASE("a fatal signal is noted, and still ends the process") {
  for (const auto& [ending, signal] :
       {std::pair{"fault", SIGSEGV}, {"abort", SIGABRT}, {"wait", SIGTERM}}) {
    const TempDir folder;
    Command rank = start(ending, folder.path());
    if (signal == SIGTERM) {
      rank.await_output("waiting");
      kill(rank.pid(), signal);
    }
    const int status = rank.finish().status;
    CHECK(status == 128 + signal);
    const History history = first_rank_in(folder.path());
    CHECK(history.ending.kind == Ending::Kind::signalled);
    const int noted = history.ending.code;
    CHECK(noted == status - 128);
    CHECK(history.ending.time_ns / 1000 >= history.started_ns / 1000);
    check_has_every_call(history);
  }
}

TEST_CASE("the program's own handlers work as they would without records") {
  for (const char* ending : {"handler-before", "handler-after"}) {
    const TempDir folder;
    const Outcome outcome = start(ending, folder.path()).finish();
    CHECK(outcome.output == "handled\n");
    const History history = first_rank_in(folder.path());
    CHECK(history.ending.kind == Ending::Kind::exited);
    CHECK(history.ending.code == 3);
    CHECK(history.members[0].closed);
  }
}

TEST_CASE("files are private, and a second job in the folder replaces none") {
  const TempDir above;
  const std::string folder = above / "new/records";
  CHECK(start("", folder).finish().status == 3);
  const fs::path first = *fs::directory_iterator(folder);
  CHECK(fs::status(folder).permissions() == fs::perms::owner_all);
  CHECK(fs::status(first).permissions() == (fs::perms::owner_read | fs::perms::owner_write));
  const std::string before = read_file(first);

  start("abort", folder).finish();  // its plugin even gives the job the same id
  CHECK(read_file(first) == before);
  CHECK(first_rank_in(folder).ending.kind == Ending::Kind::signalled);
  CHECK(contains(joined(rw::record::read_folder(folder).problems), "a second record of rank 0"));
}

TEST_CASE("a folder that cannot take the record earns a warning, and the job goes on") {
  const TempDir folder;
  Outcome outcome = start("no-room", folder.path()).finish();
  CHECK(outcome.status == 3);
  CHECK(outcome.says("rank 0 goes on without a whole record in RANKWISE_RECORD_DIR"));
  CHECK(outcome.says("File too large"));
  CHECK(fs::is_empty(folder.path()));

  std::ofstream(folder / "file") << "not a folder";
  outcome = start("", folder / "file").finish();
  CHECK(outcome.status == 3);
  CHECK(outcome.says("Not a directory"));
}

TEST_CASE("a file that is cut short under a rank does not end it") {
  const TempDir folder;
  const Outcome outcome = start("file-cut", folder.path()).finish();
  INFO(outcome);
  CHECK(outcome.status == 3);
  CHECK(rw::record::read_folder(folder.path()).job.value().ranks[0].damaged);
}

TEST_CASE("the manual's program saves its record") {
  const TempDir folder;
  const Outcome outcome = run({built("bin/tests/records_manual"), folder.path()},
                              {{"RANKWISE_BACKEND", MINIMAL_PLUGIN}});
  INFO(outcome);
  CHECK(outcome.status == 0);
  CHECK(calls_of(sound_ranks(folder.path())[0]).back().call.kind == RW_OP_ALL_REDUCE);
}

}  // namespace
}  // namespace test

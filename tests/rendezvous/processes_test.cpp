// Real processes, started by hand, that use the public API on Gloo.
#include <list>

#include "launch/launching.hpp"
#include "rendezvous/joining.hpp"
#include "rendezvous/stores.hpp"

namespace test {
namespace {

Environment as_process(int index, int count, const std::string& url) {
  return {{"RANK", std::to_string(index)},
          {"WORLD_SIZE", std::to_string(count)},
          {"RANKWISE_STORE", url},
          {"RANKWISE_CONNECT_TIMEOUT", "1h"}};
}

std::vector<Outcome> run_all(const Words& command, const std::vector<Environment>& environments) {
  std::list<Command> processes;
  for (const Environment& environment : environments) processes.emplace_back(command, environment);
  std::vector<Outcome> outcomes;
  for (Command& process : processes) outcomes.push_back(process.finish());
  return outcomes;
}

void check_three_processes(const Words& command, const std::string& url) {
  for (const Outcome& outcome :
       run_all(command, {as_process(2, 3, url), as_process(1, 3, url), as_process(0, 3, url)})) {
    INFO(outcome);
    CHECK(outcome.status == 0);
    CHECK(outcome.says("of 3: sum 6"));
  }
}

TEST_CASE("a program started on its own is a job of one") {
  CHECK(run(scripted({"open", "sum"})).output == "rank 0 of 1: sum 1\n");
}

TEST_CASE("processes meet at MASTER_ADDR and MASTER_PORT") {
  const ReservedPort port;
  const auto under_mpirun = [&](const char* rank) {
    return Environment{{"OMPI_COMM_WORLD_RANK", rank},
                       {"OMPI_COMM_WORLD_SIZE", "2"},
                       {"MASTER_ADDR", "localhost"},
                       {"MASTER_PORT", std::to_string(port.endpoint().port)}};
  };
  const auto outcomes = run_all(scripted({"open", "sum"}), {under_mpirun("1"), under_mpirun("0")});
  CHECK(outcomes[0].output == "rank 1 of 2: sum 3\n");
  CHECK(outcomes[1].output == "rank 0 of 2: sum 3\n");
}

TEST_CASE("one store serves job after job, within a program and across programs") {
  const TempDir folder;
  const ReservedPort port;
  for (const std::string& url : {"file://" + folder / "store", port.url()}) {
    CAPTURE(url);
    check_three_processes(scripted({"open", "close", "open", "0:close", "open", "sum"}), url);
    check_three_processes(
        shell(R"("$0" open && "$0" open && "$0" open && "$0" open sum)") + scripted({}), url);
  }
  CHECK(std::filesystem::is_empty(folder.path()));
}

TEST_CASE("the others can still split a group after process 0 has left") {
  const ReservedPort port;
  const Gate gate;
  Command first(scripted({"open", "split=0", "close", "close", "tell=left"}),
                as_process(0, 2, port.url()));
  Command second(scripted({"open", "split=1", "await=" + gate.path(), "split=0", "sum"}),
                 as_process(1, 2, port.url()));
  first.await_output("left");
  // Process 0 frees the port as it exits; until then, this would prove nothing.
  const rw::net::Address address = rw::net::resolve(port.endpoint()).front();
  for (int error = 0; rw::net::connect_to(address, rw::Deadline(for_ever), error);) {
  }
  gate.let_through();
  CHECK(second.finish().output == "rank 0 of 1: sum 1\n");
  CHECK(first.finish().status == 0);
}

TEST_CASE("both processes are told what they disagree on") {
  const ReservedPort port;
  Environment other = as_process(1, 2, port.url());
  std::string reason;
  SUBCASE("the size") {
    other.emplace_back("WORLD_SIZE", "3");
    reason = "status 5: processes disagree on the size of the job";
  }
  SUBCASE("the checks") {
    other.emplace_back("RANKWISE_CHECKS", "0");
    reason = "status 5: processes disagree on their settings";
  }
  for (const Outcome& outcome :
       run_all(scripted({"open"}), {as_process(0, 2, port.url()), other})) {
    INFO(outcome);
    CHECK(outcome.says(reason));
  }
}

TEST_CASE("a process with the wrong token is refused, and the job waits for the right one") {
  const ReservedPort port;
  const auto holding = [&](int index, const char* token) {
    Environment environment = as_process(index, 2, port.url());
    environment.emplace_back("RANKWISE_TOKEN", token);
    return environment;
  };
  Command first(scripted({"open", "sum"}), holding(0, "right-one"));
  const Outcome refused = run(scripted({"open"}), holding(1, "wrong-one"));
  CHECK(refused.says("has another RANKWISE_TOKEN"));
  CHECK_FALSE(refused.says("-one"));
  CHECK(run(scripted({"open", "sum"}), holding(1, "right-one")).output == "rank 1 of 2: sum 3\n");
  CHECK(first.finish().status == 0);
}

TEST_CASE("a process 0 that is killed while others wait is noticed") {
  const ReservedPort port;
  Command first(scripted({"open"}), as_process(0, 3, port.url()));
  Command second(scripted({"open"}), as_process(1, 3, port.url()));
  REQUIRE(rw::connect_tcp_store(port.endpoint(), for_ever)->get("rankwise/0/process/1", for_ever));
  kill(first.pid(), SIGKILL);
  CHECK(second.finish().says("status 5: lost the connection to the store"));
}

TEST_CASE("the file of a killed job is refused as stale, until it is deleted") {
  const TempDir folder;
  const std::string path = folder / "store";
  const std::string url = "file://" + path;
  {
    Command first(scripted({"open", "tell=open", "hang"}), as_process(0, 2, url));
    Command second(scripted({"open", "tell=open", "hang"}), as_process(1, 2, url));
    first.await_output("open\n");
    second.await_output("open\n");
  }
  const std::string left = read_file(path);
  for (const Outcome& outcome :
       run_all(scripted({"open"}), {as_process(0, 2, url), as_process(1, 2, url)})) {
    INFO(outcome);
    CHECK(outcome.says("status 5: the store " + path + " is stale"));
  }
  CHECK(read_file(path) == left);
  std::filesystem::remove(path);
  check_three_processes(scripted({"open", "sum"}), url);
}

}  // namespace
}  // namespace test

#include <cstdlib>

#include "rendezvous/joining.hpp"
#include "rendezvous/venue.hpp"

namespace test {
namespace {

// This process's whole environment, for a while.
class OnlyVariables {
 public:
  explicit OnlyVariables(std::vector<std::string> entries) : entries_(std::move(entries)) {
    for (std::string& entry : entries_) pointers_.push_back(entry.data());
    pointers_.push_back(nullptr);
    environ = pointers_.data();
  }
  ~OnlyVariables() { environ = before_; }

 private:
  char** before_ = environ;
  std::vector<std::string> entries_;
  std::vector<char*> pointers_;
};

std::string place_given(std::vector<std::string> entries) {
  const OnlyVariables variables(std::move(entries));
  const rw::ProcessPlace place = rw::place_from_environment();
  return fmt::format("{}/{} {}/{}", place.index, place.count, place.local_index, place.local_count);
}

void check_refused(const std::vector<std::string>& entries, std::string_view reason) {
  const OnlyVariables variables(entries);
  check_fails(
      [] {
        rw::join_job({.place = rw::place_from_environment(),
                      .agreement = "",
                      .store_url = "",
                      .store = nullptr});
      },
      RW_ERROR_SETUP, reason);
}

TEST_CASE("each launcher's variables give the place") {
  CHECK(place_given({}) == "0/1 0/1");
  CHECK(place_given({"RANK=", "WORLD_SIZE="}) == "0/1 0/1");
  CHECK(place_given({"RANK=5", "WORLD_SIZE=8"}) == "5/8 0/1");
  CHECK(place_given({"RANK=5", "WORLD_SIZE=8", "LOCAL_RANK=1", "LOCAL_WORLD_SIZE=4"}) == "5/8 1/4");
  CHECK(place_given({"OMPI_COMM_WORLD_RANK=3", "OMPI_COMM_WORLD_SIZE=4",
                     "OMPI_COMM_WORLD_LOCAL_RANK=1", "OMPI_COMM_WORLD_LOCAL_SIZE=2"}) == "3/4 1/2");
  CHECK(place_given({"PMI_RANK=2", "PMI_SIZE=4", "MPI_LOCALRANKID=0", "MPI_LOCALNRANKS=2"}) ==
        "2/4 0/2");
  for (const auto& [node, expected] :
       {std::pair{"0", "0/9 0/3"}, {"1", "0/9 0/2"}, {"2", "0/9 0/2"}, {"3", "0/9 0/1"}}) {
    CHECK(place_given({"SLURM_PROCID=0", "SLURM_NTASKS=9", "SLURM_LOCALID=0",
                       "SLURM_STEP_TASKS_PER_NODE=3,2(x2),1(x2)",
                       std::string("SLURM_NODEID=") + node}) == expected);
  }
}

TEST_CASE("the innermost launcher counts, and an outer one that agrees adds the node") {
  CHECK(place_given({"RANK=5", "WORLD_SIZE=8", "SLURM_PROCID=1", "SLURM_NTASKS=2",
                     "SLURM_LOCALID=1", "SLURM_TASKS_PER_NODE=2"}) == "5/8 0/1");
  CHECK(place_given({"RANK=1", "WORLD_SIZE=2", "SLURM_PROCID=1", "SLURM_NTASKS=2",
                     "SLURM_LOCALID=1", "SLURM_TASKS_PER_NODE=2"}) == "1/2 1/2");
}

TEST_CASE("a program started by hand inside a Slurm allocation is alone") {
  CHECK(place_given({"SLURM_JOB_ID=7", "SLURM_NTASKS=4"}) == "0/1 0/1");
  for (const std::string step : {"", "4294967290", "-6"}) {
    CHECK(place_given({"SLURM_JOB_ID=7", "SLURM_NTASKS=4", "SLURM_PROCID=0",
                       "SLURM_STEP_ID=" + step}) == "0/1 0/1");
  }
}

TEST_CASE("LOCAL_RANK needs no LOCAL_WORLD_SIZE") {
  CHECK(place_given({"RANK=5", "WORLD_SIZE=8", "LOCAL_RANK=1"}) == "5/8 1/0");
  CHECK(place_given({"RANK=0", "WORLD_SIZE=1", "LOCAL_RANK=0"}) == "0/1 0/1");
  CHECK(place_given({"LOCAL_RANK=0"}) == "0/1 0/1");
  CHECK(place_given({"RANK=1", "WORLD_SIZE=4", "LOCAL_RANK=1", "SLURM_PROCID=1", "SLURM_NTASKS=4",
                     "SLURM_LOCALID=1", "SLURM_TASKS_PER_NODE=2(x2)"}) == "1/4 1/2");
}

TEST_CASE("malformed, half-set and inconsistent variables are named") {
  check_refused({"RANK=1"}, "RANK is set but WORLD_SIZE is not");
  check_refused({"WORLD_SIZE=2"}, "WORLD_SIZE is set but RANK is not");
  for (const std::string rank : {"one", "-1", "1.0", "1 ", "0x1", "4294967296"}) {
    check_refused({"RANK=" + rank, "WORLD_SIZE=2"}, "RANK is \"" + rank + "\"");
  }
  check_refused({"RANK=0\r", "WORLD_SIZE=2"}, "RANK is \"0\\x0d\"");
  check_refused({"RANK=0", "WORLD_SIZE=0"}, "WORLD_SIZE is \"0\"");
  check_refused({"RANK=2", "WORLD_SIZE=2"}, "RANK is 2 but WORLD_SIZE gives 2 processes");
  check_refused({"RANK=0", "WORLD_SIZE=2", "LOCAL_WORLD_SIZE=2"}, "LOCAL_RANK is not");
  check_refused({"RANK=0", "WORLD_SIZE=2", "LOCAL_RANK=2"}, "LOCAL_RANK puts 3");
  check_refused({"LOCAL_RANK=1"}, "RANK and WORLD_SIZE are not set");
  check_refused({"RANK=0", "WORLD_SIZE=2", "LOCAL_RANK=2", "LOCAL_WORLD_SIZE=2"},
                "LOCAL_RANK is 2");
  check_refused({"RANK=0", "WORLD_SIZE=2", "LOCAL_RANK=0", "LOCAL_WORLD_SIZE=3"}, "puts 3");
  check_refused({"LOCAL_RANK=0", "LOCAL_WORLD_SIZE=2"}, "RANK and WORLD_SIZE are not set");
  check_refused({"OMPI_COMM_WORLD_RANK=0"}, "OMPI_COMM_WORLD_SIZE is not");
  check_refused({"PMI_RANK=4", "PMI_SIZE=4"}, "PMI_RANK is 4");
  check_refused({"SLURM_PROCID=0"}, "SLURM_NTASKS is not");
  for (const std::string list : {"2(x", "2(x)", "2(x0)", "two", "2"}) {
    check_refused({"SLURM_PROCID=0", "SLURM_NTASKS=4", "SLURM_LOCALID=0", "SLURM_NODEID=1",
                   "SLURM_TASKS_PER_NODE=" + list},
                  "SLURM_TASKS_PER_NODE is \"" + list + "\"");
  }
}

std::string venue_given(std::vector<std::string> entries, const std::vector<std::string>& more) {
  entries.insert(entries.end(), more.begin(), more.end());
  const OnlyVariables variables(std::move(entries));
  rw::JoinRequest request;
  request.place = rw::place_from_environment();
  return std::get<rw::Endpoint>(rw::find_venue(request).value().location).text();
}

TEST_CASE("a step of Slurm has a place of its own, and the user may give any part of it") {
  const std::vector<std::string> job{"SLURM_PROCID=1", "SLURM_NTASKS=2", "SLURM_JOB_ID=7",
                                     "SLURM_LOCALID=0", "SLURM_STEP_NODELIST=n[08-11]"};
  const std::string step = "SLURM_STEP_ID=0";
  const std::string derived = venue_given(job, {step});
  CHECK(derived.starts_with("n08:"));
  CHECK(venue_given(job, {"SLURM_STEP_ID=1"}) != derived);
  CHECK(venue_given(job, {step, "RANK=1", "WORLD_SIZE=2"}) == derived);
  CHECK(venue_given(job, {step, "MASTER_PORT=99"}) == "n08:99");
  CHECK(venue_given(job, {step, "MASTER_ADDR=ib8"}) == "ib8" + derived.substr(3));
  CHECK(venue_given(job, {step, "RANKWISE_STORE=tcp://a:1"}) == "a:1");
  CHECK(venue_given(job, {step, "SLURM_STEP_TASKS_PER_NODE=2"}).starts_with("@rankwise-"));
  check_fails(
      [&] {
        venue_given(job, {step, "RANK=3", "WORLD_SIZE=8"});
      },
      RW_ERROR_SETUP, "no store");
}

TEST_CASE("the first host of a Slurm list") {
  CHECK(rw::first_slurm_host("gpu") == "gpu");
  CHECK(rw::first_slurm_host("a.b,c[1-2]") == "a.b");
  CHECK(rw::first_slurm_host("rack[2-3]n[007,11]x,login") == "rack2n007x");
  for (const char* malformed : {"", ",a", "n[", "n[1", "n[]", "n[-1]", "n[x]"}) {
    CHECK_FALSE(rw::first_slurm_host(malformed));
  }
}

TEST_CASE("an interface that does not exist is refused before anyone is waited for") {
  check_refused({"RANK=1", "WORLD_SIZE=2", "RANKWISE_INTERFACE=absent0"},
                "no network interface \"absent0\"; set RANKWISE_INTERFACE to one of: lo");
}

TEST_CASE("a missing or malformed store address is named") {
  check_refused({"RANK=0", "WORLD_SIZE=2"}, "no store");
  check_refused({"RANK=0", "WORLD_SIZE=2", "MASTER_ADDR=localhost"}, "MASTER_PORT is not");
  check_refused({"RANK=0", "WORLD_SIZE=2", "MASTER_PORT=29500"}, "MASTER_ADDR is not");
  check_refused({"RANK=0", "WORLD_SIZE=2", "MASTER_ADDR=localhost", "MASTER_PORT=70000"},
                "MASTER_PORT is \"70000\"");
  check_refused({"RANK=0", "WORLD_SIZE=2", "RANKWISE_STORE=/tmp/x"},
                "RANKWISE_STORE is \"/tmp/x\"");
}

}  // namespace
}  // namespace test

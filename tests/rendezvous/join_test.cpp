// The join protocol, with a thread for each process.
#include <atomic>

#include "rendezvous/joining.hpp"
#include "rendezvous/stores.hpp"

namespace test {
namespace {

using Requests = std::vector<rw::JoinRequest>;

struct OwnStore {
  std::shared_ptr<rw::Store> store = rw::make_memory_store();
  [[nodiscard]] rw::JoinRequest request(int index, int count) const {
    rw::JoinRequest request = request_for(index, count, "");
    request.store = store;
    return request;
  }
};

struct FileUrl {
  TempDir folder;
  [[nodiscard]] rw::JoinRequest request(int index, int count) const {
    return request_for(index, count, "file://" + folder / "store");
  }
};

struct TcpUrl {
  ReservedPort port;
  [[nodiscard]] rw::JoinRequest request(int index, int count) const {
    return request_for(index, count, port.url());
  }
};

template <class Kind>
Requests whole_job(const Kind& kind, int count) {
  Requests requests;
  requests.reserve(count);
  for (int index = 0; index < count; ++index) requests.push_back(kind.request(index, count));
  return requests;
}

std::vector<std::future<rw::Membership>> start_all(const Requests& requests) {
  std::vector<std::future<rw::Membership>> joins;
  for (const rw::JoinRequest& request : requests) joins.push_back(start_join(request));
  return joins;
}

std::vector<rw::Membership> join_all(const Requests& requests) {
  std::vector<rw::Membership> members;
  for (auto& join : start_all(requests)) members.push_back(join.get());
  return members;
}

void check_all_fail(const Requests& requests, rw_status status, std::string_view reason) {
  for (auto& join : start_all(requests)) check_fails([&] { join.get(); }, status, reason);
}

TEST_CASE_TEMPLATE("ranks are the prefix sum", Kind, OwnStore, FileUrl, TcpUrl) {
  const Kind kind;
  Requests requests = whole_job(kind, 4);
  requests[0].local_ranks = 4;
  requests[2].local_ranks = 2;
  const auto members = join_all(requests);
  std::vector<int> first_ranks;
  members[3].store->set("greeting", "hello");
  for (const rw::Membership& member : members) {
    first_ranks.push_back(member.first_rank);
    CHECK(member.world_size == 8);
    CHECK(member.on_one_host);
    CHECK(member.world_id == members[0].world_id);
    CHECK(member.store->get("greeting", 0s) == "hello");
  }
  CHECK(first_ranks == std::vector{0, 4, 5, 7});
}

TEST_CASE_TEMPLATE("a second join is separate, at any size", Kind, OwnStore, FileUrl, TcpUrl) {
  const Kind kind;
  const auto first = join_all(whole_job(kind, 2));
  first[0].store->set("key", "first");
  const auto second = join_all(whole_job(kind, 3));
  CHECK(second[2].world_size == 3);
  CHECK(second[1].world_id != first[1].world_id);
  CHECK_FALSE(second[1].store->get("key", 0s));
  CHECK(first[1].store->get("key", 0s) == "first");
}

TEST_CASE_TEMPLATE("processes leave and join again at their own pace", Kind, OwnStore, FileUrl,
                   TcpUrl) {
  const Kind kind;
  std::vector<std::future<std::vector<std::uint64_t>>> processes;
  for (const rw::JoinRequest& request : whole_job(kind, 3)) {
    processes.push_back(std::async(std::launch::async, [request] {
      std::vector<std::uint64_t> ids(30);
      for (std::uint64_t& id : ids) id = rw::join_job(request).world_id;
      return ids;
    }));
  }
  const auto ids = processes[0].get();
  CHECK(processes[1].get() == ids);
  CHECK(processes[2].get() == ids);
}

TEST_CASE_TEMPLATE("both sides of a disagreement are told", Kind, OwnStore, FileUrl, TcpUrl) {
  const Kind kind;
  Requests requests = whole_job(kind, 2);
  std::string reason;
  SUBCASE("on the size") {
    requests[1].place.count = 3;
    reason = "3 for process 1";
  }
  SUBCASE("on the settings") {
    requests[1].agreement = "checks\033off";
    reason = "process 1 has checks\\x1boff";
  }
  SUBCASE("on who is who") {
    requests[1].place.index = 0;
    reason = "two processes joined as process 0";
  }
  check_all_fail(requests, RW_ERROR_SETUP, reason);
}

TEST_CASE("a process that comes after a disagreement is told too, and then all can try again") {
  const OwnStore kind;
  check_all_fail({kind.request(0, 3), kind.request(1, 4)}, RW_ERROR_SETUP, "WORLD_SIZE");
  check_join_fails(kind.request(2, 3), RW_ERROR_SETUP, "WORLD_SIZE");
  CHECK(join_all(whole_job(kind, 3))[2].first_rank == 2);
}

TEST_CASE_TEMPLATE("those who never arrive are named", Kind, OwnStore, FileUrl, TcpUrl) {
  const Kind kind;
  rw::JoinRequest alone = kind.request(0, 4);
  alone.timeout = 200ms;
  check_join_fails(alone, RW_ERROR_TIMEOUT, "processes 1-3 of 4 did not arrive within 0.2 s");
  CHECK(join_all(whole_job(kind, 4))[3].world_size == 4);
}

TEST_CASE("the first to give up ends the wait of the others") {
  const OwnStore kind;
  auto patient = start_join(kind.request(2, 3));
  REQUIRE(kind.store->get("rankwise/0/process/2", for_ever));
  rw::JoinRequest hasty = kind.request(1, 3);
  hasty.timeout = 1ms;
  check_join_fails(hasty, RW_ERROR_TIMEOUT, "process 0 of 3 did not arrive");
  check_fails([&] { patient.get(); }, RW_ERROR_TIMEOUT, "process 0 of 3 did not arrive");
}

TEST_CASE("a departure fails the join under way and later ones") {
  const OwnStore kind;
  auto waiting = start_join(kind.request(0, 2));
  REQUIRE(kind.store->get("rankwise/0/process/0", for_ever));
  rw::announce_departure(*kind.store, 1, "exited with status 0");
  check_fails([&] { waiting.get(); }, RW_ERROR_SETUP, "process 1 exited with status 0 without");
  check_join_fails(kind.request(0, 2), RW_ERROR_SETUP, "process 1 exited with status 0 without");
}

TEST_CASE("values that Rankwise did not write are refused") {
  const OwnStore kind;
  kind.store->add("rankwise/0/first", 1);
  kind.store->set("rankwise/0/terms", "something else");
  check_join_fails(kind.request(0, 2), RW_ERROR_SETUP, "did not write");
}

TEST_CASE("a place outside the job is refused") {
  const OwnStore kind;
  check_join_fails(kind.request(2, 2), RW_ERROR_SETUP, "process 2 of 2");
  check_join_fails(kind.request(-1, 2), RW_ERROR_SETUP, "process -1 of 2");
}

class CountingStore final : public rw::Store {
 public:
  void set(const std::string& key, std::string_view value) override {
    ++requests;
    store_->set(key, value);
  }
  std::optional<std::string> get(const std::string& key, std::chrono::nanoseconds wait) override {
    ++requests;
    return store_->get(key, wait);
  }
  std::int64_t add(const std::string& key, std::int64_t amount) override {
    ++requests;
    return store_->add(key, amount);
  }

  std::atomic<int> requests = 0;

 private:
  std::shared_ptr<rw::Store> store_ = rw::make_memory_store();
};

TEST_CASE("requests grow in proportion to the processes") {
  const auto requests_for = [](int processes) {
    const auto store = std::make_shared<CountingStore>();
    join_all(whole_job(OwnStore{store}, processes));
    return store->requests.load();
  };
  CHECK(requests_for(100) <= 10 * requests_for(10));
}

TEST_CASE_TEMPLATE("two hundred processes meet", Kind, FileUrl, TcpUrl) {
  CHECK(join_all(whole_job(Kind(), 200))[199].first_rank == 199);
}

}  // namespace
}  // namespace test

// What every store promises, checked on each of the three.
#include <limits>
#include <set>

#include "rendezvous/joining.hpp"
#include "rendezvous/stores.hpp"
#include "rendezvous/tcp_server.hpp"
#include "rendezvous/wire.hpp"

namespace test {
namespace {

struct InMemory {
  std::shared_ptr<rw::Store> store = rw::make_memory_store();
  [[nodiscard]] auto connect() const { return store; }
};

struct InFile {
  TempDir folder;
  [[nodiscard]] auto connect() const { return rw::open_file_store(folder / "store", for_ever); }
};

struct OverTcp {
  rw::TcpStoreServer server{{"127.0.0.1", 0}};
  [[nodiscard]] auto connect() const {
    return rw::connect_tcp_store({"127.0.0.1", server.port()}, for_ever);
  }
};

TEST_CASE_TEMPLATE("values of any bytes are shared and replaced", Kind, InMemory, InFile, OverTcp) {
  const Kind kind;
  const auto writer = kind.connect();
  const auto reader = kind.connect();
  CHECK_FALSE(reader->get("key", 0s));
  CHECK_FALSE(reader->get("key", 2ms));
  for (const std::string& value :
       {std::string("a\0\n\377", 4), std::string(), std::string(rw::wire::largest_value, 'x'),
        std::string("last")}) {
    writer->set("key", value);
    CHECK((reader->get("key", 0s) == value));
  }
}

TEST_CASE_TEMPLATE("a waiting get holds up nothing", Kind, InMemory, InFile, OverTcp) {
  const Kind kind;
  const auto store = kind.connect();
  // Each thread waits for the one after it, and all share one client.
  std::vector<std::future<void>> chain;
  chain.reserve(8);
  for (int link = 0; link < 8; ++link) {
    chain.push_back(std::async(std::launch::async, [&store, link] {
      store->add("waiting", 1);
      const auto value = store->get(std::to_string(link + 1), std::chrono::nanoseconds::max());
      store->set(std::to_string(link), value.value() + "+");
    }));
  }
  while (store->add("waiting", 0) < 8) std::this_thread::yield();
  store->set("8", "");
  CHECK(store->get("0", for_ever) == "++++++++");
}

TEST_CASE_TEMPLATE("adding is atomic", Kind, InMemory, InFile, OverTcp) {
  const Kind kind;
  const std::vector stores{kind.connect(), kind.connect()};
  std::vector<std::int64_t> sums(400);
  std::vector<std::thread> threads;
  threads.reserve(4);
  for (std::size_t thread = 0; thread < 4; ++thread) {
    threads.emplace_back([&, thread] {
      for (std::size_t i = thread; i < sums.size(); i += 4) sums[i] = stores[i % 2]->add("n", 1);
    });
  }
  for (std::thread& thread : threads) thread.join();
  CHECK(std::set(sums.begin(), sums.end()).size() == 400);
  CHECK(stores[0]->add("n", -401) == -1);
}

TEST_CASE_TEMPLATE("misuse is refused and the store goes on", Kind, InMemory, InFile, OverTcp) {
  const Kind kind;
  const auto store = kind.connect();
  constexpr rw_status refused = RW_ERROR_INVALID_ARGUMENT;
  const std::string too_large(rw::wire::largest_value + 1, 'x');
  check_fails([&] { store->set("key", too_large); }, refused, "too large");
  check_fails([&] { store->set(too_large.substr(0, 4097), ""); }, refused, "too large");
  store->set("text", "words");
  check_fails([&] { store->add("text", 1); }, refused, "no counter");
  constexpr auto most = std::numeric_limits<std::int64_t>::max();
  store->add("full", most);
  check_fails([&] { store->add("full", 1); }, refused, "overflows");
  CHECK(store->add("full", 0) == most);
}

}  // namespace
}  // namespace test

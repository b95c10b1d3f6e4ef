// The links on real sockets, with threads for processes.
#include <doctest/doctest.h>

#include <filesystem>
#include <future>

#include "control/group_store.hpp"
#include "control/session.hpp"
#include "rendezvous/socket.hpp"
#include "rendezvous/stores.hpp"
#include "support/command.hpp"

namespace {

using namespace std::chrono_literals;
using namespace rw;
using namespace rw::control;

constexpr auto patience = 60s;

class Inbox final : public Listener {
 public:
  void tick(Peers& /*peers*/) override {}

  void receive(Peers& /*peers*/, int from, std::string_view message) override {
    const std::lock_guard lock(mutex_);
    messages_.emplace_back(from, message);
    changed_.notify_all();
  }

  std::pair<int, std::string> take() {
    std::unique_lock lock(mutex_);
    REQUIRE(changed_.wait_for(lock, patience, [&] { return !messages_.empty(); }));
    auto first = std::move(messages_.front());
    messages_.pop_front();
    return first;
  }

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::pair<int, std::string>> messages_;
};

class CountingStore final : public Store {
 public:
  void set(const std::string& key, std::string_view value) override {
    ++requests;
    store_->set(key, value);
  }
  std::optional<std::string> get(const std::string& key, std::chrono::nanoseconds limit) override {
    ++requests;
    return store_->get(key, limit);
  }
  std::int64_t add(const std::string& key, std::int64_t amount) override {
    ++requests;
    return store_->add(key, amount);
  }

  std::atomic<int> requests = 0;

 private:
  std::shared_ptr<Store> store_ = make_memory_store();
};

struct Job {
  explicit Job(int size) {
    membership.world_id = 77;
    membership.token = "the token";
    membership.store = store;
    std::vector<std::future<std::shared_ptr<Session>>> joining;
    joining.reserve(size);
    for (int i = 0; i < size; ++i) {
      joining.push_back(std::async(std::launch::async, Session::join,
                                   Terms{i, size, i, size, {}, patience, patience}, membership));
    }
    for (auto& joined : joining) {
      sessions.push_back(joined.get());
      sessions.back()->listen(inboxes.emplace_back(std::make_shared<Inbox>()));
    }
  }

  /// A connection to process 0.
  [[nodiscard]] Descriptor call() const {
    const Card card = unpack_card(store->get("control/0", {}).value());
    int error = 0;
    Descriptor socket =
        net::connect_to(net::resolve({card.host, card.port})[0], Deadline(patience), error);
    REQUIRE(error == 0);
    return socket;
  }

  void check_undisturbed() const {
    sessions[1]->send(0, "still here");
    CHECK(inboxes[0]->take() == std::pair<int, std::string>(1, "still here"));
    CHECK(sessions[0]->state_of(1) == PeerState::running);
    CHECK(sessions[1]->state_of(0) == PeerState::running);
  }

  std::shared_ptr<CountingStore> store = std::make_shared<CountingStore>();
  Membership membership;
  std::vector<std::shared_ptr<Inbox>> inboxes;
  std::vector<std::shared_ptr<Session>> sessions;
};

void send_all(const Descriptor& socket, std::string_view bytes) {
  while (!bytes.empty() && net::await(socket, POLLOUT, Deadline(patience)) &&
         net::send_some(socket, bytes)) {
  }
}

bool is_dropped(const Descriptor& socket) {
  std::string ignored;
  while (net::await(socket, POLLIN, Deadline(patience))) {
    if (!net::receive_some(socket, ignored)) return true;
  }
  return false;
}

Handshake::State shake_hands(const Descriptor& socket, const Credentials& credentials) {
  Handshake handshake(Handshake::Role::caller, credentials);
  std::string input;
  std::string output;
  do {
    handshake.advance(input, output);
    send_all(socket, std::exchange(output, {}));
  } while (handshake.state() == Handshake::State::pending &&
           net::await(socket, POLLIN, Deadline(patience)) && net::receive_some(socket, input));
  return handshake.state();
}

std::ptrdiff_t entries_of(const char* folder) {
  return std::distance(std::filesystem::directory_iterator(folder), {});
}

int control_threads() {
  int count = 0;
  for (const auto& thread : std::filesystem::directory_iterator("/proc/self/task")) {
    count += test::read_file(thread.path() / "comm") == "rankwise-links\n";
  }
  return count;
}

}  // namespace

TEST_CASE("jobs share one thread, take two store requests a process, and leave nothing behind") {
  const std::ptrdiff_t descriptors = entries_of("/proc/self/fd");
  {
    const Job first(20);
    const Job second(3);
    CHECK(first.store->requests == 40);
    CHECK(control_threads() == 1);
    first.check_undisturbed();
  }
  CHECK(entries_of("/proc/self/fd") == descriptors);
}

TEST_CASE("messages reach one process or all, in order, up to the longest") {
  const Job job(11);
  const std::string longest(longest_message, 'x');
  job.sessions[2]->send(7, longest);
  CHECK((job.inboxes[7]->take().second == longest));
  CHECK_THROWS_AS(job.sessions[2]->send(7, longest + longest), Failure);
  for (const char* text : {"one", "two", "three"}) job.sessions[4]->send_to_all(text);
  for (const auto& inbox : job.inboxes) {
    for (const char* text : {"one", "two", "three"}) {
      CHECK(inbox->take() == std::pair<int, std::string>(4, text));
    }
  }
}

TEST_CASE("what a process sends just before it leaves arrives, and it is not taken for dead") {
  Job job(3);
  job.sessions[2]->send_to_all("goodbye");
  job.sessions.pop_back();
  CHECK(job.inboxes[0]->take().second == "goodbye");
  const Deadline deadline(patience);
  for (Backoff backoff; job.sessions[0]->state_of(2) == PeerState::running && !deadline.passed();) {
    backoff.pause(deadline);
  }
  CHECK(job.sessions[0]->state_of(2) == PeerState::left);
}

TEST_CASE("strangers and bad frames are dropped, and the job goes on") {
  const Job job(2);
  const Credentials right{protocol_name, job.membership.token, "77"};
  const Descriptor socket = job.call();
  SUBCASE("stray bytes") { send_all(socket, "GET / HTTP/1.1\r\n\r\n" + std::string(1 << 20, 'x')); }
  SUBCASE("frames without a handshake") {
    send_all(socket, framed(Hello{1}) + framed(Fate{1, Fate::State::dead}) + std::string(99, 0));
  }
  SUBCASE("another token") {
    CHECK(shake_hands(socket, {protocol_name, "a guess", "77"}) != Handshake::State::admitted);
  }
  SUBCASE("another job") {
    CHECK(shake_hands(socket, {protocol_name, right.token, "78"}) != Handshake::State::admitted);
  }
  SUBCASE("an oversized frame") {
    REQUIRE(shake_hands(socket, right) == Handshake::State::admitted);
    send_all(socket, "\xff\xff\xff\x7f");
  }
  SUBCASE("a process that the job does not have") {
    REQUIRE(shake_hands(socket, right) == Handshake::State::admitted);
    send_all(socket, framed(Hello{2}));
  }
  SUBCASE("too many that say nothing") {
    std::vector<Descriptor> crowd;
    while (crowd.size() < most_strangers) crowd.push_back(job.call());
    job.check_undisturbed();
  }
  CHECK(is_dropped(socket));
  job.check_undisturbed();
}

TEST_CASE("a process that cannot be reached is named, with its address") {
  Membership membership;
  membership.store = make_memory_store();
  const Descriptor mute = net::listen_on({"127.0.0.1", 0});
  const auto port = static_cast<std::uint16_t>(net::local_port(mute));
  membership.store->set("control/1", pack(Card{"127.0.0.1", port, 1}));
  const std::string expected = fmt::format("cannot reach process 1 at 127.0.0.1 port {}", port);
  CHECK_THROWS_WITH(Session::join({0, 2, 0, 2, {}, patience, 300ms}, membership),
                    doctest::Contains(expected.c_str()));
}

TEST_CASE("a group's store sets, waits, counts, and ends a wait when told to") {
  const Job job(6);
  const GroupIdentity group{5, "part", 2, {3, 0}};
  std::atomic<bool> gives_up = false;
  const auto store_of = [&](int process) {
    return group_store(*job.sessions[process], group, [&] {
      if (gives_up) fail(RW_ERROR_PEER_LOST, "given up");
    });
  };
  auto waiting = std::async(std::launch::async, [&] { return store_of(0)->get("key", patience); });
  CHECK_FALSE(store_of(3)->get("key", 0s));
  CHECK_FALSE(store_of(0)->get("other", 10ms));
  store_of(3)->set("key", std::string("a\0b", 3));
  CHECK(waiting.get() == std::string("a\0b", 3));
  CHECK(store_of(0)->add("count", 5) == 5);
  CHECK(store_of(3)->add("count", -7) == -2);
  waiting = std::async(std::launch::async, [&] { return store_of(0)->get("never", patience); });
  gives_up = true;
  CHECK_THROWS_WITH(waiting.get(), "given up");
}

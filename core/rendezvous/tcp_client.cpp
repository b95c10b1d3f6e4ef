#include <poll.h>

#include <condition_variable>
#include <mutex>
#include <unordered_map>

#include "rendezvous/handshake.hpp"
#include "rendezvous/socket.hpp"
#include "rendezvous/stores.hpp"
#include "rendezvous/wire.hpp"
#include "support/failure.hpp"
#include "support/text.hpp"

namespace rw {
namespace {

using std::chrono::nanoseconds;

// The least that a server is given, however short the timeout. A crowded one may need all of that.
constexpr nanoseconds greeting_patience = std::chrono::seconds(5);
// A server that is stopping hangs up on those it has not greeted; one that keeps at it is not ours.
constexpr int most_hang_ups = 20;

// Threads share the connection. Whichever waits first reads the replies of all.
class TcpStore final : public Store {
 public:
  TcpStore(Descriptor socket, std::string server, nanoseconds patience)
      : socket_(std::move(socket)), server_(std::move(server)), patience_(patience) {}

  ~TcpStore() override {
    // Closing alone would not tell the server while a forked child has the socket.
    if (getpid() == owner_) shutdown(socket_.get(), SHUT_RDWR);
  }

  void set(const std::string& key, std::string_view value) override {
    expect_reply(request(wire::Kind::set, key, value));
  }

  std::optional<std::string> get(const std::string& key, nanoseconds timeout) override {
    const std::uint32_t id = request(wire::Kind::get, key, {});
    if (!await_reply(id, Deadline(timeout))) send({wire::Kind::cancel, id});
    return expect_reply(id);
  }

  std::int64_t add(const std::string& key, std::int64_t amount) override {
    const auto reply = expect_reply(request(wire::Kind::add, key, std::to_string(amount)));
    if (const auto sum = parse_integer(reply.value_or(""))) return *sum;
    wire::refuse_add(key);
  }

 private:
  std::uint32_t request(wire::Kind kind, std::string_view key, std::string_view value) {
    wire::check_sizes(key, value);
    std::unique_lock lock(mutex_);
    const std::uint32_t id = next_id_++;
    lock.unlock();
    send({kind, id, key, value});
    return id;
  }

  void send(const wire::Message& message) {
    std::string bytes;
    wire::append(bytes, message);
    const std::lock_guard lock(send_mutex_);
    if (!net::send_all(socket_, bytes, Deadline(patience_))) {
      shutdown(socket_.get(), SHUT_RDWR);  // half a message may have gone
      lost();
    }
  }

  bool await_reply(std::uint32_t id, const Deadline& deadline) {
    std::unique_lock lock(mutex_);
    while (!replies_.contains(id)) {
      if (ended_) lost();
      if (deadline.passed()) return false;
      if (reading_) {
        changed_.wait_until(lock, deadline.time());
        continue;
      }
      reading_ = true;
      lock.unlock();
      const bool readable = net::await(socket_, POLLIN, deadline);
      lock.lock();
      reading_ = false;
      changed_.notify_all();
      if (readable) read_replies();
    }
    return true;
  }

  void read_replies() {
    ended_ = !net::receive_some(socket_, received_);
    wire::Parsed parsed = wire::parse(received_);
    for (; parsed.message; parsed = wire::parse(received_)) {
      replies_[parsed.message->id] = {parsed.message->kind, std::string(parsed.message->value)};
      received_.erase(0, parsed.size);
    }
    ended_ = ended_ || parsed.malformed;
  }

  std::optional<std::string> expect_reply(std::uint32_t id) {
    if (!await_reply(id, Deadline(patience_))) {
      fail(RW_ERROR_TIMEOUT,
           "the store at {} has not answered for {}; check that the process that serves it "
           "(process 0 or the launcher) is not stopped, and the network to it",
           server_, describe_duration(patience_));
    }
    const std::lock_guard lock(mutex_);
    auto [kind, value] = std::move(replies_.extract(id).mapped());
    if (kind == wire::Kind::full) {
      fail(RW_ERROR_SETUP, "the store at {} is full, with {} MiB; open less often", server_,
           wire::store_capacity >> 20);
    }
    if (kind != wire::Kind::done) return std::nullopt;
    return std::move(value);
  }

  [[noreturn]] void lost() const {
    fail(RW_ERROR_PEER_LOST,
         "lost the connection to the store at {}; the process that served it (process 0 or the "
         "launcher) has probably ended, so look at its output",
         server_);
  }

  const Descriptor socket_;
  const std::string server_;
  const nanoseconds patience_;
  const pid_t owner_ = getpid();
  std::mutex send_mutex_;

  std::mutex mutex_;  // guards the rest
  std::condition_variable changed_;
  std::uint32_t next_id_ = 0;
  bool reading_ = false;
  bool ended_ = false;
  std::string received_;
  std::unordered_map<std::uint32_t, std::pair<wire::Kind, std::string>> replies_;
};

[[noreturn]] void not_our_store(const Endpoint& server, std::string_view behaviour) {
  fail(RW_ERROR_SETUP,
       "what listens at {} is not a Rankwise store of this version: it {}; choose a free port with "
       "MASTER_PORT or RANKWISE_STORE",
       server.text(), behaviour);
}

// 0 once admitted; else ECONNRESET if the other end hung up without a word, or ECONNABORTED if it
// did so later, as a crowded server of ours may.
int shake_hands(const Descriptor& socket, const Endpoint& server, const StoreKey& key,
                nanoseconds patience) {
  const Deadline deadline(patience);
  Handshake handshake(Handshake::Role::caller, {wire::protocol, key.token, key.job});
  std::string input;
  std::string output;
  int hang_up = ECONNRESET;
  while (handshake.advance(input, output) == Handshake::State::pending) {
    net::send_all(socket, std::exchange(output, {}), deadline);  // on failure, it may have spoken
    if (!net::await(socket, POLLIN, deadline)) {
      not_our_store(
          server,
          fmt::format("did not answer within {}, unless its process is stopped",
                      describe_duration(std::chrono::round<std::chrono::seconds>(patience))));
    }
    if (!net::receive_some(socket, input)) return hang_up;
    hang_up = ECONNABORTED;
  }
  if (handshake.state() == Handshake::State::foreign) not_our_store(server, handshake.problem());
  if (handshake.state() == Handshake::State::admitted) return 0;
  fail(RW_ERROR_SETUP,
       "the store at {} is not for this process: it {}; give all processes of a job the same "
       "RANKWISE_TOKEN, and each job its own MASTER_PORT or RANKWISE_STORE",
       server.text(), handshake.problem());
}

std::shared_ptr<Store> call(const Endpoint& server, const std::vector<net::Address>& addresses,
                            const Deadline& deadline, const StoreKey& key, int& error) {
  const nanoseconds patience = std::max(deadline.left(), 6 * greeting_patience);
  Descriptor socket = net::connect_to_any(addresses, deadline, error);
  if (!socket && (error == EMFILE || error == ENFILE)) {
    fail(RW_ERROR_SETUP, "cannot connect to the store at {}: {}; raise `ulimit -n`", server.text(),
         error_text(error));
  }
  if (!socket && error == EACCES && server.is_private) not_our_store(server, "is another user's");
  if (socket)
    error = shake_hands(socket, server, key, std::max(deadline.left(), greeting_patience));
  if (error != 0) return nullptr;
  return make_tcp_store(std::move(socket), server.text(), patience);
}

}  // namespace

std::shared_ptr<Store> make_tcp_store(Descriptor socket, std::string server, nanoseconds patience) {
  return std::make_shared<TcpStore>(std::move(socket), std::move(server), patience);
}

std::shared_ptr<Store> call_tcp_store(const Endpoint& server, const Deadline& deadline,
                                      const StoreKey& key, int& error) {
  return call(server, net::resolve(server), deadline, key, error);
}

std::shared_ptr<Store> connect_tcp_store(const Endpoint& server, nanoseconds timeout,
                                         const StoreKey& key) {
  const Deadline deadline(timeout);
  const std::vector<net::Address> addresses = net::resolve(server);
  int hang_ups = 0;
  int error = 0;
  Backoff backoff;
  do {
    if (auto store = call(server, addresses, deadline, key, error)) return store;
    if (error == ECONNRESET && ++hang_ups == most_hang_ups) {
      not_our_store(server, "hangs up without answering");
    }
    backoff.pause(deadline);
  } while (!deadline.passed());
  fail(RW_ERROR_TIMEOUT,
       "process 0 did not arrive within {}: nothing serves the store at {} ({}); check that it was "
       "started, with the same address and port, or raise RANKWISE_CONNECT_TIMEOUT",
       describe_duration(timeout), server.text(), error_text(error));
}

}  // namespace rw

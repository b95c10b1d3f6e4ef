#include "rendezvous/tcp_server.hpp"

#include <array>
#include <condition_variable>
#include <map>
#include <mutex>
#include <thread>
#include <unordered_map>

#include "platform/scheduling.hpp"
#include "rendezvous/handshake.hpp"
#include "rendezvous/poller.hpp"
#include "rendezvous/socket.hpp"
#include "rendezvous/store_service.hpp"
#include "support/failure.hpp"

namespace rw {
namespace {

using std::chrono::nanoseconds;

// While there are too many strangers, further callers wait in the kernel's queue, and each takes
// the place of one that has had this long. So neither a large job nor idle callers lock a client
// out.
constexpr nanoseconds least_patience = std::chrono::milliseconds(250);

// Clients need the store only until they have opened, so this is for them to read of a failure.
constexpr nanoseconds time_to_linger = std::chrono::seconds(2);

struct Connection : StoreService::Client {
  Connection(Descriptor accepted, const Credentials& credentials, std::uint64_t number)
      : socket(std::move(accepted)),
        handshake(Handshake::Role::listener, credentials),
        arrival(number) {}

  Descriptor socket;
  Handshake handshake;
  std::uint64_t arrival;
  Deadline may_yield{least_patience};
  Deadline must_be_admitted{handshake_patience};
  std::pair<bool, bool> watched_for{true, false};
  bool is_favoured = false;
};

}  // namespace

class TcpStoreServer::Loop {
 public:
  Loop(const Endpoint& endpoint, const StoreKey& key)
      : credentials_{wire::protocol, key.token, key.job},
        listener_(net::listen_on(endpoint)),
        port_(endpoint.is_private ? 0 : net::local_port(listener_)) {
    std::array<int, 2> ends{};
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends.data()) != 0) {
      fail(RW_ERROR_SETUP, "cannot serve the store: {}; raise `ulimit -n`", error_text());
    }
    bell_ = Descriptor(ends[0]);
    bell_pull_ = Descriptor(ends[1]);
    poller_.watch(bell_, true);
    thread_ = start_quiet_thread("rankwise-store", [this] { run(); });
  }

  ~Loop() {
    change([&] { stopped_ = true; });
    thread_.join();
  }

  [[nodiscard]] int port() const { return port_; }

  bool has_stopped() {
    const std::lock_guard lock(mutex_);
    return stopped_;
  }

  Tally tally() {
    const std::lock_guard lock(mutex_);
    return {service_.requests(), bytes_, refusals_};
  }

  bool hold() {
    const std::lock_guard lock(mutex_);
    ++holders_;
    return !stopped_;
  }

  void release() {
    change([&] { --holders_; });
  }

  void favour_present_clients() {
    const std::lock_guard lock(mutex_);
    for (auto& [number, each] : connections_) {
      each.is_favoured = !strangers_.contains(each.arrival);
    }
  }

  void linger() {
    std::unique_lock lock(mutex_);
    if (holders_ > 0) return;
    lingering_ = true;
    wake();
    stopping_.wait_until(lock, Deadline(time_to_linger).time(), [&] { return stopped_; });
  }

 private:
  template <class Change>
  void change(Change apply) {
    const std::lock_guard lock(mutex_);
    apply();
    wake();
  }

  void wake() {
    std::string_view ring = "!";
    net::send_some(bell_pull_, ring);
  }

  void run() {
    std::unique_lock lock(mutex_);
    try {
      while (!stopped_ && is_needed()) turn(lock);
    } catch (const std::exception&) {
      // Clients learn of it when their connections close, which beats ending the program.
    }
    stop_listening();
    while (!connections_.empty()) drop(connections_.begin()->second);
    service_ = StoreService();
    stopped_ = true;
    stopping_.notify_all();
  }

  [[nodiscard]] bool is_needed() const {
    return holders_ > 0 || connections_.size() > strangers_.size();
  }

  void turn(std::unique_lock<std::mutex>& lock) {
    const int timeout = prepare_to_wait();
    lock.unlock();
    const std::vector<int> ready = poller_.wait(timeout);
    lock.lock();

    bool has_callers = false;
    for (const int number : ready) {
      if (std::string rings; number == bell_.get()) net::receive_some(bell_, rings);
      has_callers = has_callers || number == listener_.get();
      const auto found = connections_.find(number);
      if (found != connections_.end()) attend_to(found->second);
    }
    while (StoreService::Client* woken = service_.take_woken()) {
      attend_to(static_cast<Connection&>(*woken));
    }
    while (!strangers_.empty() && oldest_stranger().must_be_admitted.passed()) {
      drop(oldest_stranger());
    }
    if (lingering_ && listener_) begin_to_linger();
    if (has_callers && listener_) accept_callers();
  }

  // Gives the longest wait, for the poller.
  int prepare_to_wait() {
    const bool accepts = accept_again_.passed();
    if (listener_ && accepts != std::exchange(accepts_, accepts)) poller_.watch(listener_, accepts);
    if (!accepts) return accept_again_.milliseconds_left();
    return strangers_.empty() ? -1 : oldest_stranger().must_be_admitted.milliseconds_left();
  }

  void attend_to(Connection& connection) {
    if (!exchange(connection)) return drop(connection);
    const std::pair wanted{!connection.is_behind(), !connection.output.empty()};
    if (wanted == std::exchange(connection.watched_for, wanted)) return;
    poller_.watch(connection.socket, wanted.first, wanted.second);
  }

  // False if the connection is to end.
  bool exchange(Connection& connection) {
    if (!connection.is_behind()) {
      const std::size_t before = connection.input.size();
      if (!net::receive_some(connection.socket, connection.input)) return false;
      bytes_ += connection.input.size() - before;
    }
    if (strangers_.contains(connection.arrival)) {
      using State = Handshake::State;
      const State state = connection.handshake.advance(connection.input, connection.output);
      if (state == State::refused) ++refusals_;
      if (state != State::admitted) return flush(connection) && state == State::pending;
      strangers_.erase(connection.arrival);
    }
    for (;;) {
      if (!service_.serve(connection)) return false;
      const bool left_work = connection.is_behind();
      if (!flush(connection)) return false;
      if (!left_work || connection.is_behind()) return true;
    }
  }

  bool flush(Connection& connection) {
    std::string_view unsent = connection.output;
    if (!unsent.empty() && !net::send_some(connection.socket, unsent)) return false;
    const std::size_t sent = connection.output.size() - unsent.size();
    connection.output.erase(0, sent);
    bytes_ += sent;
    return true;
  }

  void accept_callers() {
    // A few at a time, so that a flood of callers does not keep the clients waiting.
    for (int count = 0; count < 32; ++count) {
      const bool is_crowded = strangers_.size() >= most_strangers;
      if (is_crowded && !oldest_stranger().may_yield.passed()) return pause_accepting();
      int error = 0;
      Descriptor socket = net::accept_from(listener_, error);
      if (error == EAGAIN) return;
      if (error == EACCES) continue;
      // A stranger also gives way when descriptors have run out.
      const bool needs_place = is_crowded || error == EMFILE || error == ENFILE;
      if (needs_place && !strangers_.empty() && oldest_stranger().may_yield.passed()) {
        drop(oldest_stranger());
      } else if (!socket) {
        return pause_accepting();
      }
      if (!socket || !poller_.watch(socket, true)) continue;
      const int number = socket.get();
      const auto added =
          connections_.try_emplace(number, std::move(socket), credentials_, arrivals_);
      strangers_[arrivals_++] = &added.first->second;
    }
  }

  // The listener stays readable, and the loop would spin.
  void pause_accepting() { accept_again_ = Deadline(std::chrono::milliseconds(5)); }

  Connection& oldest_stranger() { return *strangers_.begin()->second; }

  void drop(Connection& connection) {
    service_.forget(connection);
    strangers_.erase(connection.arrival);
    poller_.forget(connection.socket);
    shutdown(connection.socket.get(), SHUT_RDWR);
    connections_.erase(connection.socket.get());
  }

  void begin_to_linger() {
    stop_listening();
    // One that came for a later join would wait here in vain; it looks for the next server.
    for (auto next = connections_.begin(); next != connections_.end();) {
      Connection& each = (next++)->second;
      if (!each.is_favoured) drop(each);
    }
  }

  void stop_listening() {
    if (!listener_) return;
    // A forked child may have the socket too, so closing it is not enough.
    poller_.forget(listener_);
    shutdown(listener_.get(), SHUT_RDWR);
    listener_.reset();
  }

  const Credentials credentials_;
  Poller poller_;
  Descriptor listener_;
  const int port_;
  Descriptor bell_;
  Descriptor bell_pull_;
  std::thread thread_;

  std::mutex mutex_;  // the thread has it, except while it polls
  std::condition_variable stopping_;
  int holders_ = 1;
  bool lingering_ = false;
  bool stopped_ = false;
  Deadline accept_again_{nanoseconds{}};
  bool accepts_ = false;
  StoreService service_;
  std::unordered_map<int, Connection> connections_;  // by descriptor
  std::map<std::uint64_t, Connection*> strangers_;   // those not yet admitted, by arrival
  std::uint64_t arrivals_ = 0;
  std::uint64_t bytes_ = 0;
  std::uint64_t refusals_ = 0;
};

TcpStoreServer::TcpStoreServer(const Endpoint& endpoint, const StoreKey& key)
    : loop_(std::make_unique<Loop>(endpoint, key)) {}

TcpStoreServer::~TcpStoreServer() = default;

int TcpStoreServer::port() const { return loop_->port(); }

bool TcpStoreServer::has_stopped() const { return loop_->has_stopped(); }

TcpStoreServer::Tally TcpStoreServer::tally() const { return loop_->tally(); }

bool TcpStoreServer::hold() { return loop_->hold(); }

void TcpStoreServer::release() { loop_->release(); }

void TcpStoreServer::favour_present_clients() { loop_->favour_present_clients(); }

void TcpStoreServer::linger() { loop_->linger(); }

}  // namespace rw

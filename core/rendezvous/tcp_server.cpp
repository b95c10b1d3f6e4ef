#include "rendezvous/tcp_server.hpp"

#include <poll.h>

#include <algorithm>
#include <array>
#include <condition_variable>
#include <csignal>
#include <list>
#include <mutex>
#include <thread>

#include "rendezvous/socket.hpp"
#include "rendezvous/store_service.hpp"
#include "support/failure.hpp"

namespace rw {
namespace {

using std::chrono::nanoseconds;

struct Connection {
  Descriptor socket;
  StoreService::Client client{};
  nanoseconds patience{};  // how long `linger` waits for it
  bool ended = false;
};

// The program's signals must reach its own threads, which may be waiting for them.
template <class Body>
std::thread thread_without_signals(Body body) {
  struct Blocker {
    sigset_t before{};
    Blocker() {
      sigset_t all;
      sigfillset(&all);
      pthread_sigmask(SIG_SETMASK, &all, &before);
    }
    ~Blocker() { pthread_sigmask(SIG_SETMASK, &before, nullptr); }
  } const blocker;
  return std::thread(body);
}

}  // namespace

class TcpStoreServer::Loop {
 public:
  explicit Loop(const Endpoint& endpoint)
      : listener_(net::listen_on(endpoint)), port_(net::local_port(listener_)) {
    std::array<int, 2> ends{};
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends.data()) != 0) {
      fail(RW_ERROR_SETUP, "cannot serve the store: {}; raise `ulimit -n`", error_text());
    }
    bell_ = Descriptor(ends[0]);
    bell_pull_ = Descriptor(ends[1]);
    thread_ = thread_without_signals([this] { run(); });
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

  bool hold() {
    const std::lock_guard lock(mutex_);
    ++holders_;
    return !stopped_;
  }

  void release() {
    change([&] { --holders_; });
  }

  void favour_present_clients(nanoseconds patience) {
    const std::lock_guard lock(mutex_);
    for (Connection& each : connections_) each.patience = std::max(each.patience, patience);
  }

  void linger() {
    std::unique_lock lock(mutex_);
    if (holders_ > 0) return;
    nanoseconds patience{};
    for (const Connection& each : connections_) patience = std::max(patience, each.patience);
    lingering_ = true;
    wake();
    stopping_.wait_until(lock, Deadline(patience).time(), [&] { return stopped_; });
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
    } catch (const std::bad_alloc&) {
      // Clients learn of it when their connections close, which beats ending the program.
    }
    stop_listening();
    for (Connection& each : connections_) shutdown(each.socket.get(), SHUT_RDWR);
    connections_.clear();
    service_ = {};
    stopped_ = true;
    stopping_.notify_all();
  }

  [[nodiscard]] bool is_needed() const {
    return holders_ > 0 || std::any_of(connections_.begin(), connections_.end(),
                                       [](const Connection& each) { return each.client.greeted; });
  }

  void turn(std::unique_lock<std::mutex>& lock) {
    const bool accepting = accept_again_.passed();
    std::vector<pollfd> watched{{bell_.get(), POLLIN, 0},
                                {accepting ? listener_.get() : -1, POLLIN, 0}};
    for (const Connection& each : connections_) {
      const int events =
          (each.client.is_behind() ? 0 : POLLIN) | (each.client.output.empty() ? 0 : POLLOUT);
      watched.push_back({each.socket.get(), static_cast<short>(events), 0});
    }
    const int timeout = accepting ? -1 : accept_again_.milliseconds_left();
    lock.unlock();
    poll(watched.data(), watched.size(), timeout);
    lock.lock();

    std::string rings;
    if (watched[0].revents != 0) net::receive_some(bell_, rings);
    std::size_t position = 2;
    for (Connection& each : connections_) {
      if (watched[position++].revents != 0) each.ended = !exchange(each);
    }
    for (Connection& each : connections_) {
      if (!each.ended && !each.client.output.empty()) each.ended = !exchange(each);
    }
    if (lingering_) stop_listening();
    if (listener_ && watched[1].revents != 0) accept_clients();
    drop_ended();
  }

  // Sending comes first, as it may let requests be served that were left unread.
  bool exchange(Connection& connection) {
    StoreService::Client& client = connection.client;
    if (!client.output.empty()) {
      std::string_view unsent = client.output;
      if (!net::send_some(connection.socket, unsent)) return false;
      client.output.erase(0, client.output.size() - unsent.size());
    }
    if (client.is_behind()) return true;
    return net::receive_some(connection.socket, client.input) && service_.serve(client);
  }

  void accept_clients() {
    int error = 0;
    while (Descriptor socket = net::accept_from(listener_, error)) {
      connections_.push_back({std::move(socket)});
    }
    // Out of descriptors, the listener stays readable and the loop would spin.
    if (error != EAGAIN) accept_again_ = Deadline(std::chrono::milliseconds(20));
  }

  void drop_ended() {
    connections_.remove_if([&](Connection& each) {
      // One that came for a later join would wait here in vain; it looks for the next server.
      const bool unwanted = lingering_ && each.patience == nanoseconds{};
      if (!each.ended && !unwanted) return false;
      service_.forget(each.client);
      shutdown(each.socket.get(), SHUT_RDWR);
      return true;
    });
  }

  void stop_listening() {
    // A forked child may have the socket too, so closing it is not enough.
    if (listener_) shutdown(listener_.get(), SHUT_RDWR);
    listener_.reset();
  }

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
  StoreService service_;
  std::list<Connection> connections_;
};

TcpStoreServer::TcpStoreServer(const Endpoint& endpoint)
    : loop_(std::make_unique<Loop>(endpoint)) {}

TcpStoreServer::~TcpStoreServer() = default;

int TcpStoreServer::port() const { return loop_->port(); }

bool TcpStoreServer::has_stopped() const { return loop_->has_stopped(); }

bool TcpStoreServer::hold() { return loop_->hold(); }

void TcpStoreServer::release() { loop_->release(); }

void TcpStoreServer::favour_present_clients(nanoseconds patience) {
  loop_->favour_present_clients(patience);
}

void TcpStoreServer::linger() { loop_->linger(); }

}  // namespace rw

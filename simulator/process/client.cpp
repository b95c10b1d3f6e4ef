// The `sim` plugin in a rank's process: each thread talks to `rankwise sim` over a socket.
#include <pthread.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <exception>

#include "platform/threads.hpp"
#include "process/channel.hpp"
#include "process/heap_view.hpp"
#include "process/protocol.hpp"
#include "support/fork.hpp"
#include "support/settings.hpp"

namespace rw::sim {
namespace {

std::terminate_handler earlier_terminate = nullptr;

[[noreturn]] void explain_and_terminate() {
  try {
    if (std::current_exception()) current_caller().ask(LastWords{describe_exception()});
  } catch (const Failure&) {
    // Then the signal alone is reported.
  }
  earlier_terminate();
  std::abort();
}

std::shared_ptr<Session> session_of_process(const Placement& place) {
  static std::mutex mutex;
  static auto& session = *new std::shared_ptr<Session>;  // communicators may be closed at exit
  static unsigned generation = 0;
  const std::lock_guard lock(mutex);
  if (!session) earlier_terminate = std::set_terminate(explain_and_terminate);
  if (!session || generation != fork_generation())
    session = std::make_shared<Session>(place, find_heap_view());
  generation = fork_generation();
  return session;
}

class Connection final : public Caller {
 public:
  explicit Connection(const std::string& path) : channel_(Channel::connect(path)) {
    const Hello hello{protocol_version,
                      std::string(or_empty(std::getenv("RANK"))),
                      std::string(or_empty(std::getenv("WORLD_SIZE"))),
                      getpid(),
                      this_thread_id(),
                      find_heap_view() != nullptr};
    session = session_of_process(exchange<Placement>(encode(hello)));
  }

  Reply ask(Request&& request) override { return exchange<Reply>(encode(request)); }

  [[nodiscard]] bool inherited() const { return generation_ != fork_generation(); }

 private:
  template <class Content>
  Content exchange(const std::string& message) {
    const auto received = channel_.send(message) ? channel_.receive(true) : std::nullopt;
    if (!received) {
      // The run is over. Unwinding would print errors that bury the report.
      std::fflush(nullptr);
      _exit(1);
    }
    auto answer = WireReader(*received).read<Answer<Content>>();
    if (!answer.refusal.empty()) throw Failure(RW_ERROR_SETUP, answer.refusal);
    return std::move(answer.content);
  }

  Channel channel_;
  unsigned generation_ = fork_generation();
};

}  // namespace

Caller& current_caller() {
  // Unlike a thread_local, this is not destroyed before the statics that may still need it.
  static const pthread_key_t key = [] {
    pthread_key_t made{};
    pthread_key_create(&made,
                       [](void* connection) { delete static_cast<Connection*>(connection); });
    return made;
  }();
  auto* connection = static_cast<Connection*>(pthread_getspecific(key));
  if (connection != nullptr && !connection->inherited()) return *connection;
  const std::string path = settings::sim_socket.text();
  if (path.empty()) {
    fail(RW_ERROR_SETUP,
         "the sim backend needs the simulator around the program; start it with "
         "`rankwise sim PROGRAM`, or use rankwise::sim::run in a test");
  }
  auto fresh = std::make_unique<Connection>(path);
  delete connection;
  pthread_setspecific(key, fresh.get());
  return *fresh.release();
}

}  // namespace rw::sim

const rw_plugin* rw_plugin_entry() { return &rw::sim::sim_plugin(); }

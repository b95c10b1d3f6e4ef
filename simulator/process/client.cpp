// The `sim` plugin in a rank's process: each thread talks to `rankwise sim` over a socket.
#include "process/client.hpp"

#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <exception>

#include "platform/threads.hpp"
#include "process/channel.hpp"
#include "process/heap_view.hpp"
#include "process/lifeline.hpp"
#include "process/window.hpp"
#include "rendezvous/rendezvous.hpp"
#include "support/fork.hpp"

namespace rw::sim {
namespace {

std::terminate_handler earlier_terminate = nullptr;

[[noreturn]] void explain_and_terminate() {
  try {
    if (std::current_exception()) lifeline::tell(Mishap{{describe_exception()}});
  } catch (const Failure&) {
    // Then the signal alone is reported.
  }
  earlier_terminate();
  std::abort();
}

std::mutex mutex;  // over the claim and the session
std::optional<Claim> latest_claim;
std::atomic<std::uint32_t> claims{0};

Claim claim_of_process() {
  const std::lock_guard lock(mutex);
  if (latest_claim) return *latest_claim;
  const ProcessPlace place = place_from_environment();
  return {place.index, place.count};
}

std::shared_ptr<Session> session_of_process(const Seat& seat) {
  static auto& session = *new std::shared_ptr<Session>;  // communicators may be closed at exit
  static std::pair<unsigned, std::uint32_t> made_for;
  const std::lock_guard lock(mutex);
  if (!session) earlier_terminate = std::set_terminate(explain_and_terminate);
  const std::pair wanted(fork_generation(), seat.job);
  if (!session || made_for != wanted) {
    session = std::make_shared<Session>(seat.placement, find_heap_view());
    session->buffers.use_filling(Filling::from_environment());
    if (seat.reports_signals) lifeline::report_fatal_signals();
  }
  made_for = wanted;
  return session;
}

class Connection final : public Caller {
 public:
  Connection() : channel_(Channel::connect(lifeline::socket_path())) {
    Hello hello = lifeline::hello();
    hello.claim = claim_of_process();
    hello.thread_id = this_thread_id();
    hello.tracks_heap = find_heap_view() != nullptr;
    const Descriptor memory = Window::create();
    window_ = Window(memory);
    if (window_) hello.window = memory.get();
    const auto seat = WireReader(exchange(encode(hello))).read<Seat>();
    if (!seat.has_window) window_ = Window();
    session = session_of_process(seat);
  }

  Reply ask(Request&& request) override {
    if (lists_allocators_) tell_allocators();
    auto answer = window_.unpack<Answer>(exchange(window_.pack(std::move(request))));
    if (!answer.refusal.empty()) throw Failure(RW_ERROR_SETUP, answer.refusal);
    return std::move(answer.reply);
  }

  [[nodiscard]] bool is_stale() const {
    return generation_ != fork_generation() || claims_ != claims.load(std::memory_order_relaxed);
  }

 private:
  void tell_allocators() {
    const std::lock_guard lock(session->mutex);
    const auto tell = [](const std::vector<Allocator>& allocators) {
      for (const Allocator& allocator : allocators) lifeline::tell(allocator);
    };
    tell(session->buffers.take_new_allocators());
    if (HeapView* heap = find_heap_view()) tell(heap->take_new_allocators());
  }

  std::string exchange(const std::string& message) {
    auto received = channel_.send(message) ? channel_.receive(true) : std::nullopt;
    if (received) return std::move(*received);
    // The run is over. Unwinding would print errors that bury the report.
    std::fflush(nullptr);
    _exit(1);
  }

  Channel channel_;
  Window window_;
  bool lists_allocators_ = Filling::from_environment().lists_allocators;
  unsigned generation_ = fork_generation();
  std::uint32_t claims_ = claims;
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
  if (connection != nullptr && !connection->is_stale()) return *connection;
  lifeline::open();
  auto fresh = std::make_unique<Connection>();
  delete connection;
  pthread_setspecific(key, fresh.get());
  return *fresh.release();
}

void claim_place(int rank, int world_size) {
  {
    const std::lock_guard lock(mutex);
    latest_claim = {rank, world_size, ++claims};
  }
  current_caller();
}

}  // namespace rw::sim

const rw_plugin* rw_plugin_entry() { return &rw::sim::sim_plugin(); }

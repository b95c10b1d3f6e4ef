#pragma once

#include <coroutine>
#include <cstdint>
#include <vector>

#include "dispatch/transport.hpp"
#include "support/recycling.hpp"

namespace rw {

/// The top bits of a plugin's tag keep the core's own messages apart from the user's.
enum class Channel : std::uint32_t { user, send_signature, recv_signature, collective };

constexpr std::uint32_t tag_on(Channel channel, std::uint32_t user_tag = 0) {
  return static_cast<std::uint32_t>(channel) * (RW_MAX_TAG + 1U) + user_tag;
}

/// Requests that go to the plugin together. Awaiting it submits them and resumes when all have
/// ended, throwing if any failed; it is then empty again. Used inside a section of the transport.
class Round {
 public:
  Round(Transport& transport, std::uint32_t tag) : transport_(transport), tag_(tag) {}
  Round(const Round&) = delete;
  Round& operator=(const Round&) = delete;

  /// Both sides skip a transfer of no bytes.
  void send(int peer, const void* data, std::uint64_t bytes);
  void recv(int peer, void* data, std::uint64_t bytes);

  /// Labels the transfers that follow as parts of `whole`.
  void serve(const rw_op& whole) { whole_ = &whole; }
  void use_tag(std::uint32_t tag) { tag_ = tag; }

  void add(const rw_op& op) { steps_.emplace_back(*this, op); }

  /// Submits them early, for a caller with something to do meanwhile. It must then await them.
  void post();

  struct Awaiter {
    Round& round;

    [[nodiscard]] bool await_ready() const { return round.steps_.empty(); }
    bool await_suspend(std::coroutine_handle<> waiter) const { return round.start(waiter); }
    void await_resume() const { round.finish(); }
  };

  [[nodiscard]] Awaiter run() { return {*this}; }

 private:
  struct Step final : rw_request {
    Step(Round& owner, const rw_op& described) : round(&owner), op(described) {}
    void complete(ErrorPtr error) override { round->step_ended(std::move(error)); }

    Round* round;
    rw_op op;
  };

  void add_transfer(rw_op_kind kind, int peer, void* data, std::uint64_t bytes);
  bool start(std::coroutine_handle<> waiter);
  void note(const ErrorPtr& error);
  void step_ended(ErrorPtr error);
  void finish();

  Transport& transport_;
  const rw_op* whole_ = nullptr;
  std::uint32_t tag_;
  std::vector<Step, RecyclingAllocator<Step>> steps_;
  std::size_t pending_ = 0;
  bool failed_ = false;
  std::coroutine_handle<> waiter_;
};

}  // namespace rw

#pragma once

#include <functional>
#include <memory>

#include "control/hub.hpp"
#include "control/node.hpp"
#include "control/switchboard.hpp"
#include "rendezvous/rendezvous.hpp"

namespace rw::control {

/// A process's links in one job. It leaves the job when its last member has closed.
class Session final : public Peers, public Hub::Job {
 public:
  /// Blocks until this process knows every other's address. The store is not used afterwards.
  static std::shared_ptr<Session> join(Terms terms, const Membership& membership);

  Session(Terms terms, const Membership& membership);

  [[nodiscard]] int process() const override { return terms_.process; }
  [[nodiscard]] int process_count() const override { return terms_.process_count; }
  [[nodiscard]] int process_of(int world_rank) const override;
  [[nodiscard]] PeerState state_of(int process) const override;
  void send(int process, std::string_view message) override;
  void send_to_all(std::string_view message) override;
  [[nodiscard]] std::vector<std::shared_ptr<Member>> members() const override;
  void fail_group(std::uint64_t group_id, const Failure& cause) override;
  void listen(std::shared_ptr<Listener> listener) override;

  void enrol(const std::shared_ptr<Member>& member);
  void opened(const Member& member);
  void withdraw(const Member& member, bool exited = false);

  /// What `member` should fail with, having `seen` this, and tells the others that it has. A
  /// backend's news may be of a mere consequence, so this waits up to a second for the cause.
  Failure explain(const Member& member, const Failure& seen);

  /// Whether `rank`, whose process a backend has seen end, had closed the group or exited with
  /// status 0. This waits a moment for its last words.
  bool has_left_in_order(const Member& member, int rank);

  /// Like `explain`, for a member that could not be opened.
  Failure explain_opening(const Member& member, const Failure& seen);

  /// Takes `member` through the next round of shrinking, and blocks until that is decided. Throws
  /// if it cannot go on.
  Decision agree(const Member& member, bool opened);

  /// Asks the process that keeps a group's keys until it answers, or nothing if `timeout` passes
  /// first. `check` may throw to end the wait.
  std::optional<StoreReply> ask(int process, StoreRequest request, std::chrono::nanoseconds timeout,
                                const std::function<void()>& check);

  [[nodiscard]] const Terms& terms() const { return terms_; }

 private:
  class Turn;

  void watch(std::vector<pollfd>& polled) override;
  void serve(std::span<const pollfd> polled, bool ticks) override;
  void run_errands(Hub::Lock& lock, bool ticks) override;
  void note_loss(int world_rank) override;
  void forked() override;
  void exiting(int status) override;

  void open(const Membership& membership);
  void leave();
  void await_verdict(Turn& turn, const Member& member, Clock::duration patience);

  Hub& hub_ = Hub::of_this_process();
  const Terms terms_;
  Switchboard switchboard_;
  std::optional<Node> node_;  // from the start of `open`
  std::shared_ptr<Listener> listener_;
  bool is_delivering_ = false;
  bool has_left_ = false;
  std::uint64_t last_request_ = 0;
};

}  // namespace rw::control

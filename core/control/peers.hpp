// Links between the processes of a job, apart from the backend and the store. One thread a process
// serves those of all its jobs. docs/recovery.md describes what they detect.
#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

#include "analysis/group.hpp"
#include "support/failure.hpp"

namespace rw::control {

using Clock = std::chrono::steady_clock;

inline constexpr std::chrono::milliseconds tick_interval{100};

/// The most that one `send` carries; more is refused with an exception.
inline constexpr std::size_t longest_message = std::size_t{4} << 20;

enum class PeerState : std::uint8_t {
  running,
  silent,  // stopped, cut off or starved: it may come back, so this proves nothing
  left,    // closed all its communicators, exited with status 0, or ended unobserved
  dead,    // crashed, was killed or exited with another status
};

/// A rank of this process in one group. In the library, each is a `Comm`.
class Member {
 public:
  [[nodiscard]] virtual const GroupIdentity& group() const = 0;
  [[nodiscard]] virtual int rank() const = 0;

  // These are called from any thread.
  [[nodiscard]] virtual std::uint64_t collectives_issued() const = 0;
  virtual void fail(const Failure& cause) = 0;

  /// The process is exiting with status 0, and has not closed it.
  virtual void abandon() {}

 protected:
  ~Member() = default;
};

class Peers;

/// Follows one job. No lock of the links is held in a call, so it may use all of `Peers`.
class Listener {
 public:
  virtual ~Listener() = default;

  // These two run on the control thread, one at a time in the process, and must not block. What
  // they throw is dropped.

  virtual void tick(Peers& peers) = 0;
  virtual void receive(Peers& peers, int from_process, std::string_view message) = 0;

  /// On the thread that closes `member`, or that exits with it open. What this sends to all arrives
  /// before the news that the member has closed.
  virtual void closing(Peers& /*peers*/, const Member& /*member*/) {}

  /// `member` is failing with `cause`, because another member closed early or else because of a
  /// timeout. May improve on it. Runs on any thread, under the lock of the member's transport,
  /// after `receive` has had all that the closed member sent.
  virtual void explain(const Member& /*member*/, bool /*is_deserted*/, Failure& /*cause*/) {}
};

/// This process's view of one job. Safe from any thread, and nothing here waits for another
/// process.
class Peers {
 public:
  [[nodiscard]] virtual int process() const = 0;
  [[nodiscard]] virtual int process_count() const = 0;

  /// For a rank as `GroupIdentity::world_rank` gives it; -1 if the job has no such rank.
  [[nodiscard]] virtual int process_of(int world_rank) const = 0;

  /// A process turns silent after half the job's timeout without an answer, or 4 s if that is less.
  [[nodiscard]] virtual PeerState state_of(int process) const = 0;

  /// Messages travel through other processes, and one is lost if such a process stops or ends just
  /// then: ask again on a later tick. None arrives twice. A process may send to itself.
  virtual void send(int process, std::string_view message) = 0;

  /// To all, this process included, by every path, so it passes stopped processes. It is in order
  /// unless links are being mended. It costs each process a message a link: let few processes do it
  /// at a time.
  virtual void send_to_all(std::string_view message) = 0;

  /// This process's members that are open, or being opened.
  [[nodiscard]] virtual std::vector<std::shared_ptr<Member>> members() const = 0;

  /// Fails the group on every member, here and elsewhere, with `cause` as it is: its status, text
  /// and finding. That wins over the backend's news of the aborts that follow.
  virtual void fail_group(std::uint64_t group_id, const Failure& cause) = 0;

  /// Sets the job's one listener, which is released when the job's last member has closed. Call it
  /// before the members open, as earlier messages are dropped.
  virtual void listen(std::shared_ptr<Listener> listener) = 0;

 protected:
  ~Peers() = default;
};

}  // namespace rw::control

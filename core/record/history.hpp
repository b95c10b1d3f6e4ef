// What one rank did, as plain data. A recorder's snapshot, a message from a peer and a record file
// all give this form. It holds no payloads and no time of any call.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "analysis/group.hpp"
#include "support/hash.hpp"

namespace rw::record {

/// How many sends and recvs a rank has issued with one peer, whatever their tags.
struct Traffic {
  std::int32_t peer = 0;  // as a rank of the group
  std::uint64_t sends = 0;
  std::uint64_t recvs = 0;
  std::uint32_t send_tags = 0;  // the wrapping sum of `tag_digest` over all of them
  std::uint32_t recv_tags = 0;
};

/// 0 for the tag 0.
constexpr std::uint32_t tag_digest(std::uint32_t tag) {
  return static_cast<std::uint32_t>(scramble(tag));
}

/// A rank's place in a group. It is kept outside the ring, so its counts are of the whole run.
struct Member {
  GroupIdentity group;
  std::int32_t rank = 0;  // in the group
  std::int32_t device = 0;
  std::string backend;  // the plugin's name; one rank's groups may differ in it
  bool checks = true;   // whether the user left the comparing of calls on
  std::int64_t timeout_ns = 0;
  rw_site opened_at{};

  std::uint64_t collectives = 0;  // issued, and so the `sequence` of the next
  std::vector<Traffic> traffic;   // by ascending peer, without those that have none
  bool closed = false;
  rw_status failure = RW_OK;    // the first, of a call or of the group
  std::int32_t lost_rank = -1;  // the first rank of the job that that failure names as lost
  std::string failure_text;     // may be cut short, or empty
};

struct Event {
  enum class Kind : std::uint8_t {
    call,        // as the simulator's engine gets it: a helper's stages carry the helper's name
    open,        // pending while the group connects
    close,       //
    stream_wait  // `stream` holds what it gets later until `batch` is done
  };
  enum class State : std::uint8_t { pending, done, failed };

  std::uint64_t index = 0;  // rises in the order of issue, over all groups, and may skip numbers
  Kind kind = Kind::call;
  State state = State::pending;
  /// The call's lists or names did not fit, or were overwritten. Its kind, peer, tag, count and
  /// sequence are right, but it must not be compared with another.
  bool abridged = false;
  rw_status failure = RW_OK;   // RW_ERROR_MISMATCH is the call's own; others are its group's end
  std::uint32_t member = 0;    // in `History::members`
  std::uint32_t thread = 0;    // the kernel's number for it
  std::uint64_t sequence = 0;  // as in rw_op; a group's opening barrier has one too
  std::uint64_t batch = 0;     // as in rw_op: unique in the process, across its ranks
  std::uint64_t stream = 0;    // 0 is the group's own
  Call call;                   // with `number` set; the other kinds have only `site`
};

/// A thread that blocked. One that waits for several ranks of its process shows in each.
struct Wait {
  enum class Kind : std::uint8_t {
    work,    // until every call of one of `batches` has ended
    stream,  // until all that is on `stream` of `member` has; without streams, all of `member`
    start    // inside a direct plugin, starting the one of `batches`: at a first contact, until the
             // peers have issued their side, or else just passing through
  };
  enum class State : std::uint8_t {
    blocked,
    expired,  // it ran out of its own time, and the work has not succeeded since
    failed    // it ended in an error, as every wait does when a hang is ended
  };

  Kind kind = Kind::work;
  State state = State::blocked;
  bool abridged = false;  // some of what it waits for is unknown, so it proves nothing
  std::uint32_t thread = 0;
  std::uint32_t member = 0;  // of its first call on this rank, for `work`
  std::uint64_t stream = 0;
  std::vector<std::uint64_t> batches;
  std::uint64_t after = 0;  // the thread had issued no event of this index or above
  /// Negative if the caller gave none, or takes a wait in steps, between which it is `expired`.
  std::int64_t timeout_ns = -1;
  rw_site site{};  // may be unknown, as it is from Python; the call's own then serves
};

struct Ending {
  enum class Kind : std::uint8_t {
    running,    // when the history was taken
    left,       // it closed all its groups, and its process went on to another job
    exited,     // `code` is the status
    signalled,  // `code` is the signal; a launcher's SIGTERM may follow another rank's fault
    vanished    // with no last word: kill -9, _exit, a lost host, or a `cp` of a running job's file
  };

  Kind kind = Kind::running;
  std::int32_t code = 0;
  std::int64_t time_ns = 0;  // since 1970, by its host's clock; 0 if unknown
};

struct History {
  std::uint64_t job = 0;  // the same on all ranks, over all of PyTorch's groups
  std::int32_t job_size = 0;
  std::int32_t rank = 0;        // in the job
  std::uint64_t process = 0;    // equal for ranks that share a process
  std::int64_t started_ns = 0;  // since 1970
  std::string host;
  std::int32_t pid = 0;

  std::vector<Member> members;  // in the order of opening; those closed long ago are forgotten
  /// By index. None is missing from `whole_from` on, which is 0 until the ring wraps. Of earlier
  /// ones it keeps those that are pending and the first that failed. If more are pending than the
  /// ring holds, it keeps the oldest, and the members' counts show the rest.
  std::vector<Event> events;
  std::uint64_t whole_from = 0;
  std::vector<Wait> waits;  // a thread has at most one that is `blocked`
  Ending ending;
  /// Part of its file was unreadable. What is here is true, but events and waits may be missing,
  /// pending ones too, and so may members.
  bool damaged = false;
};

/// For another process of the job.
std::string encode_history(const History& history);

/// Throws a `Failure` unless the bytes give a history in which every index, rank, enumeration and
/// list of counts is in range. What comes from a file has passed the same checks.
History decode_history(std::string_view bytes);

}  // namespace rw::record

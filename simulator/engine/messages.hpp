// What a rank's thread asks of the engine. It gets one reply to each request, and blocks meanwhile.
#pragma once

#include <optional>
#include <variant>

#include "analysis/group.hpp"
#include "engine/payload.hpp"
#include "engine/range.hpp"
#include "rankwise/report.hpp"

namespace rw::sim {

using rankwise::sim::Model;

struct MemberId {
  std::uint64_t group = 0;
  std::int32_t rank = 0;
};

struct Submission {
  Submission() = default;
  Submission(MemberId issuer, const rw_op& op, const Footprint& footprint)
      : member(issuer),
        batch(op.batch),
        stream(reinterpret_cast<std::uintptr_t>(op.stream)),
        call(op),
        memory(footprint) {}

  MemberId member;
  std::uint64_t ticket = 0;  // names it in its delivery
  std::uint64_t batch = 0;
  std::uintptr_t stream = 0;
  Call call;
  Footprint memory;
  SharedPayload input;  // as it was at the call; null if there is none
};

/// Blocks until every process has joined.
struct Join {
  std::int32_t local_ranks = 1;
  rw_site site{};
};

struct Open {
  GroupIdentity group;
  std::int32_t rank = 0;
  std::int32_t device = 0;  // negative if it is not known
  Model model = Model::nccl;
  rw_site site{};
  bool sees_use = false;  // the rank itself reports the use of never-written bytes that it gets
  std::int64_t timeout_ns = 0;  // of its waits, which only a fault lets pass
};

/// Comes twice for a member that is aborted first.
struct Close {
  MemberId member;
  bool aborted = false;
};

/// Changes the timeout that `Open` gave.
struct Retime {
  MemberId member;
  std::int64_t timeout_ns = 0;
};

/// Blocks until it is known who survives. The one delivery has a byte for each member, 1 if it
/// does.
struct Shrink {
  std::vector<MemberId> members;  // of one group
  rw_site site{};
};

/// Operations that start together.
struct Issue {
  SmallVector<Submission> submissions;
};

/// Waits for one of the batches. A timeout of 0 tests, and a negative one never expires.
struct Wait {
  SmallVector<std::uint64_t> batches;
  std::int64_t timeout_ns = -1;
};

/// Records an event after `batch`, and makes the stream wait for it. Stream 0 is the member's own.
struct StreamWait {
  MemberId member;
  std::uintptr_t stream = 0;
  std::uint64_t batch = 0;
};

struct Synchronize {
  MemberId member;
  std::uintptr_t stream = 0;
};

/// A fault that the rank found in its own call or memory. No reply comes if it ends the run.
struct Complain {
  Finding finding;
};

/// Says why the process is about to end.
struct LastWords {
  std::string cause;
  rw_site site{};  // of the failure, if it is known
};

using Request = std::variant<Join, Open, Close, Issue, Wait, StreamWait, Synchronize, Complain,
                             LastWords, Retime, Shrink>;

/// An operation that the host may now see as done.
struct Delivery {
  std::uint64_t ticket = 0;
  SharedPayload output;  // after a mismatch it may be null, short or long
  std::shared_ptr<const Finding> failure;
};

struct Joined {
  std::int32_t first_rank = 0;
  std::int32_t world_size = 0;
  std::uint64_t world_id = 0;
};

/// Ends a wait, a join or a shrink with an error. After a wait, the member's group has failed.
struct Outage {
  MemberId member;
  rw_status status = RW_ERROR_PEER_LOST;
  std::int32_t lost_rank = -1;  // in the group, if one has died
  std::string message;
};

struct Reply {
  SmallVector<Delivery> deliveries;  // in the order of issue
  Joined joined;
  std::shared_ptr<const Outage> outage;
};

}  // namespace rw::sim

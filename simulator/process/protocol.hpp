// Between `rankwise sim` and its processes. Every connection begins with a `Hello`, which is
// answered. A process first opens its lifeline, on which it sends `News`. Then each thread that
// communicates has a connection of its own, on which it sends requests and reads one answer to
// each.
#pragma once

#include "analysis/findings.hpp"
#include "engine/messages.hpp"
#include "rank/caller.hpp"
#include "support/wire.hpp"

namespace rw::sim {

inline constexpr std::uint32_t protocol_version = 2;

/// A process's word on its place among the processes of a job.
struct Claim {
  std::int32_t rank = 0;
  std::int32_t world_size = 1;
  std::uint32_t serial = 0;  // rises when the process begins another job
};

struct Hello {
  std::uint32_t version = protocol_version;
  std::int32_t pid = 0;
  std::int32_t origin = 0;  // the launched process that this is, or descends from
  bool is_python = false;
  std::optional<Claim> claim{};  // none on a lifeline
  std::int32_t thread_id = 0;
  bool tracks_heap = false;
  std::int32_t window = -1;  // the descriptor of its memory for payloads
};

/// The answer to a thread's `Hello`. A refused one gets none, and ends the run.
struct Seat {
  Placement placement;
  std::uint32_t job = 0;
  bool reports_signals = false;  // `rankwise sim` is not its parent, and cannot see them
  bool has_window = false;
};

/// The answer to a request.
struct Answer {
  std::string refusal;  // if not empty, there is no reply
  Reply reply;
};

/// A check that could not be switched on.
struct Note {
  std::string text;
};

struct ThreadRole {
  enum class Kind : std::uint8_t {
    foreground,  // it keeps the process alive, so it may yet communicate
    watcher,     // it answers each message on the lifeline with a `Position`
  };

  Kind kind = Kind::foreground;
  std::int32_t thread_id = 0;
};

/// The line that the process is running.
struct Position {
  rw_site site{};
};

/// The exception that the process is handling as it makes its calls; none if the cause is empty.
struct Handling {
  LastWords exception;
  bool is_fatal = false;  // the calls are clean-up, after which it goes on
};

/// Why the process is about to fail.
struct Mishap {
  LastWords words;
  bool is_obstacle = false;         // the fault is in the set-up, and not in how it communicates
  std::int32_t intended_rank = -1;  // if it has claimed none, and its launcher gave it one
};

/// The process is ending. If it has failed, it goes on when the lifeline is closed: until then its
/// launcher does not kill the other ranks, so they reach the points that the report shows.
struct Farewell {
  std::int32_t code = 0;
  std::int32_t signal = 0;
  bool by_launcher = false;  // which sent the signal
};

using News = std::variant<Note, ThreadRole, Position, Handling, Mishap, Farewell, Allocator>;

template <class Archive>
void fields(Archive& archive, Claim& claim) {
  archive(claim.rank, claim.world_size, claim.serial);
}

template <class Archive>
void fields(Archive& archive, Hello& hello) {
  archive(hello.version, hello.pid, hello.origin, hello.is_python, hello.claim, hello.thread_id,
          hello.tracks_heap, hello.window);
}

template <class Archive>
void fields(Archive& archive, Seat& seat) {
  archive(seat.placement, seat.job, seat.reports_signals, seat.has_window);
}

template <class Archive>
void fields(Archive& archive, Answer& answer) {
  archive(answer.refusal, answer.reply);
}

template <class Archive>
void fields(Archive& archive, Note& note) {
  archive(note.text);
}

template <class Archive>
void fields(Archive& archive, ThreadRole& role) {
  archive(role.kind, role.thread_id);
}

template <class Archive>
void fields(Archive& archive, Position& position) {
  archive(position.site);
}

template <class Archive>
void fields(Archive& archive, Handling& handling) {
  archive(handling.exception, handling.is_fatal);
}

template <class Archive>
void fields(Archive& archive, Mishap& mishap) {
  archive(mishap.words, mishap.is_obstacle, mishap.intended_rank);
}

template <class Archive>
void fields(Archive& archive, Farewell& farewell) {
  archive(farewell.code, farewell.signal, farewell.by_launcher);
}

template <class Archive>
void fields(Archive& archive, Placement& place) {
  archive(place.model, place.process, place.node_devices, place.local_count, place.local_index);
}

template <class Archive>
void fields(Archive& archive, MemberId& member) {
  archive(member.group, member.rank);
}

template <class Archive>
void fields(Archive& archive, Submission& one) {
  archive(one.member, one.ticket, one.batch, one.stream, one.call, one.memory, one.input);
}

template <class Archive>
void fields(Archive& archive, Join& join) {
  archive(join.local_ranks, join.site);
}

template <class Archive>
void fields(Archive& archive, Open& open) {
  archive(open.group, open.rank, open.device, open.model, open.site, open.sees_use,
          open.timeout_ns);
}

template <class Archive>
void fields(Archive& archive, Close& close) {
  archive(close.member, close.aborted);
}

template <class Archive>
void fields(Archive& archive, Retime& retime) {
  archive(retime.member, retime.timeout_ns);
}

template <class Archive>
void fields(Archive& archive, Shrink& shrink) {
  archive(shrink.members, shrink.site);
}

template <class Archive>
void fields(Archive& archive, Outage& outage) {
  archive(outage.member, outage.status, outage.lost_rank, outage.message);
}

template <class Archive>
void fields(Archive& archive, Issue& issue) {
  archive(issue.submissions);
}

template <class Archive>
void fields(Archive& archive, Wait& wait) {
  archive(wait.batches, wait.timeout_ns);
}

template <class Archive>
void fields(Archive& archive, StreamWait& wait) {
  archive(wait.member, wait.stream, wait.batch);
}

template <class Archive>
void fields(Archive& archive, Synchronize& synchronize) {
  archive(synchronize.member, synchronize.stream);
}

template <class Archive>
void fields(Archive& archive, Complain& complain) {
  archive(complain.finding);
}

template <class Archive>
void fields(Archive& archive, LastWords& words) {
  archive(words.cause, words.site);
}

template <class Archive>
void fields(Archive& archive, Delivery& delivery) {
  archive(delivery.ticket, delivery.output, delivery.failure);
}

template <class Archive>
void fields(Archive& archive, Reply& reply) {
  archive(reply.deliveries, reply.joined.first_rank, reply.joined.world_size, reply.joined.world_id,
          reply.outage);
}

}  // namespace rw::sim

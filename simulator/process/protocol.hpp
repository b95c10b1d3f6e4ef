// Between `rankwise sim` and its ranks. Each thread of a rank has a connection of its own, on which
// it sends a `Hello` and then requests, and reads one answer to each.
#pragma once

#include "analysis/findings.hpp"
#include "engine/messages.hpp"
#include "rank/caller.hpp"
#include "support/wire.hpp"

namespace rw::sim {

inline constexpr std::uint32_t protocol_version = 1;

struct Hello {
  std::uint32_t version = protocol_version;
  std::string rank;  // the launcher's variables, as the process sees them
  std::string world_size;
  std::int32_t pid = 0;
  std::int32_t thread_id = 0;
  bool tracks_heap = false;
};

template <class Content>
struct Answer {
  std::string refusal;  // if not empty, there is no content
  Content content;
};

template <class Archive>
void fields(Archive& archive, Hello& hello) {
  archive(hello.version, hello.rank, hello.world_size, hello.pid, hello.thread_id,
          hello.tracks_heap);
}

template <class Archive, class Content>
void fields(Archive& archive, Answer<Content>& answer) {
  archive(answer.refusal, answer.content);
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
  archive(open.group, open.rank, open.device, open.model, open.site, open.sees_use);
}

template <class Archive>
void fields(Archive& archive, Close& close) {
  archive(close.member, close.aborted);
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
  archive(reply.deliveries, reply.joined.first_rank, reply.joined.world_size,
          reply.joined.world_id);
}

}  // namespace rw::sim

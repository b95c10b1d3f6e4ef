#include "record/history.hpp"

#include "record/soundness.hpp"
#include "support/wire.hpp"

namespace rw::record {
namespace {

template <class T>
void list(WireWriter& writer, const std::vector<T>& values) {
  writer(values);
}

// One by one, so that a false count takes no more memory than the bytes that follow it.
template <class T>
void list(WireReader& reader, std::vector<T>& values) {
  for (auto left = reader.read<std::uint64_t>(); left > 0; --left) reader(values.emplace_back());
}

}  // namespace

template <class Archive>
void fields(Archive& archive, Traffic& traffic) {
  archive(traffic.peer, traffic.sends, traffic.recvs, traffic.send_tags, traffic.recv_tags);
}

template <class Archive>
void fields(Archive& archive, Member& member) {
  archive(member.group, member.rank, member.device, member.backend, member.checks,
          member.timeout_ns, member.opened_at, member.collectives, member.closed, member.failure,
          member.lost_rank, member.failure_text);
  list(archive, member.traffic);
}

template <class Archive>
void fields(Archive& archive, Event& event) {
  archive(event.index, event.kind, event.state, event.abridged, event.failure, event.member,
          event.thread, event.sequence, event.batch, event.stream, event.call);
}

template <class Archive>
void fields(Archive& archive, Wait& wait) {
  archive(wait.kind, wait.state, wait.abridged, wait.thread, wait.member, wait.stream, wait.batches,
          wait.after, wait.timeout_ns, wait.site);
}

template <class Archive>
void fields(Archive& archive, History& history) {
  archive(history.job, history.job_size, history.rank, history.process, history.started_ns,
          history.host, history.pid, history.whole_from, history.ending.kind, history.ending.code,
          history.ending.time_ns, history.damaged);
  list(archive, history.members);
  list(archive, history.events);
  list(archive, history.waits);
}

std::string encode_history(const History& history) { return encode(history); }

History decode_history(std::string_view bytes) {
  auto history = WireReader(bytes).read<History>();
  if (const char* part = unsound_part(history)) {
    fail(RW_ERROR_BACKEND,
         "in another rank's history, {} is out of range; check that all processes use one version "
         "of Rankwise",
         part);
  }
  return history;
}

}  // namespace rw::record

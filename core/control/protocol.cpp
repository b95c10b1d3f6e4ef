#include "control/protocol.hpp"

#include "support/wire.hpp"

namespace rw::control {

template <class Archive>
void fields(Archive& archive, Card& card) {
  archive(card.host, card.port, card.first_rank);
}

template <class Archive>
void fields(Archive& archive, Hello& hello) {
  archive(hello.process);
}

template <class Archive>
void fields(Archive& archive, Ping& ping) {
  archive(ping.is_answer);
}

template <class Archive>
void fields(Archive& archive, WantCards& wish) {
  archive(wish.count);
}

template <class Archive>
void fields(Archive& archive, Cards& list) {
  archive(list.cards);
}

template <class Archive>
void fields(Archive& archive, Fate& fate) {
  archive(fate.process, fate.state, fate.version, fate.exit_status);
}

template <class Archive>
void fields(Archive& archive, Routed& routed) {
  archive(routed.from, routed.to, routed.message);
}

template <class Archive>
void fields(Archive& archive, Flooded& flooded) {
  archive(flooded.from, flooded.number, flooded.message);
}

template <class Archive>
void fields(Archive& archive, ForListener& message) {
  archive(message.bytes);
}

template <class Archive>
void fields(Archive& archive, Closed& closed) {
  archive(closed.group, closed.rank, closed.collectives, closed.exited, closed.has_shrunk,
          closed.losses);
}

template <class Archive>
void fields(Archive& archive, Failed& failed) {
  archive(failed.group, failed.closed_rank, failed.status, failed.text, failed.finding_kind,
          failed.finding_json, failed.losses);
}

template <class Archive>
void fields(Archive& archive, Ballot& ballot) {
  archive(ballot.group, ballot.kind, ballot.round, ballot.number, ballot.from, ballot.to,
          ballot.works, ballot.survivors);
}

template <class Archive>
void fields(Archive& archive, StoreRequest& request) {
  archive(request.group, request.id, request.kind, request.key, request.value, request.amount);
}

template <class Archive>
void fields(Archive& archive, StoreReply& reply) {
  archive(reply.id, reply.value);
}

std::string pack(const Card& card) { return encode(card); }

Card unpack_card(std::string_view bytes) { return WireReader(bytes).read<Card>(); }

std::string pack(const Message& message) {
  std::string bytes = encode(message);
  // Leaves room for the fields around a payload of the greatest length.
  if (bytes.size() > longest_message + (longest_frame - longest_message) / 2) {
    fail(RW_ERROR_INVALID_ARGUMENT, "a control message has {} bytes; the most is {}", bytes.size(),
         longest_message);
  }
  return bytes;
}

Message unpack_message(std::string_view bytes) { return WireReader(bytes).read<Message>(); }

std::string framed(const Frame& frame) {
  std::string bytes = encode(std::uint32_t{0}, frame);
  const auto length = static_cast<std::uint32_t>(bytes.size() - sizeof(std::uint32_t));
  std::memcpy(bytes.data(), &length, sizeof length);
  return bytes;
}

std::optional<Frame> take_frame(std::string_view& input) {
  std::uint32_t length = 0;
  if (input.size() < sizeof length) return std::nullopt;
  std::memcpy(&length, input.data(), sizeof length);
  if (length > longest_frame) reject_malformed();
  if (input.size() - sizeof length < length) return std::nullopt;
  const std::string_view body = input.substr(sizeof length, length);
  input.remove_prefix(sizeof length + length);
  return WireReader(body).read<Frame>();
}

void reject_malformed() {
  fail(RW_ERROR_BACKEND,
       "a control message is malformed; check that all processes use one version of Rankwise");
}

}  // namespace rw::control

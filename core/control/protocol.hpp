// What travels on a control link after the handshake: frames, each a 32-bit length and a `Frame`.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "control/peers.hpp"

namespace rw::control {

inline constexpr const char* protocol_name = "control 1";
inline constexpr std::size_t longest_frame = longest_message + (std::size_t{64} << 10);

/// Where a process listens.
struct Card {
  std::string host;
  std::uint16_t port = 0;
  std::int32_t first_rank = 0;
};

// ---- Between neighbours ----

/// Each end's first frame. Whoever has sent it also says when it leaves.
struct Hello {
  std::int32_t process = 0;
};

struct Ping {
  bool is_answer = false;
};

/// Asks for the cards of the receiver and the processes after it, `count` in all.
struct WantCards {
  std::int32_t count = 0;
};

struct Cards {
  std::vector<Card> cards;
};

/// What became of a process. All pass on what is news to them, and tell a new neighbour everything.
struct Fate {
  /// The last three are final, and of those the later is the better informed.
  enum class State : std::uint8_t { running, silent, vanished, dead, left };

  std::int32_t process = 0;
  State state = State::running;
  std::uint32_t version = 0;     // a process that is called silent answers with a higher one
  std::int32_t exit_status = 0;  // if it told of its own death

  [[nodiscard]] bool is_final() const { return state >= State::vanished; }
};

struct Routed {
  std::int32_t from = 0;
  std::int32_t to = 0;
  std::string message;
};

struct Flooded {
  std::int32_t from = 0;
  std::uint64_t number = 0;  // among those of `from`, from 1
  std::string message;
};

using Frame = std::variant<Hello, Ping, WantCards, Cards, Fate, Routed, Flooded>;

// ---- Between any two processes, inside the last two frames ----

struct ForListener {
  std::string bytes;
};

/// What every member is told when one has closed its communicator.
struct Closed {
  std::uint64_t group = 0;
  std::int32_t rank = 0;  // in the group, as in all that follows
  std::uint64_t collectives = 0;
  bool exited = false;
  bool has_shrunk = false;           // so it goes on in another group, and can say in which
  std::vector<std::int32_t> losses;  // ranks of the job that it saw die shortly before
};

/// Likewise when its communicator has failed, for a reason that the others do not know.
struct Failed {
  std::uint64_t group = 0;
  std::int32_t closed_rank = -1;  // the member whose closing caused it
  rw_status status = RW_ERROR_PEER_LOST;
  std::string text;
  std::string finding_kind;
  std::string finding_json;
  std::vector<std::int32_t> losses;
};

/// A step of the agreement on who survives; agreement.hpp explains it.
struct Ballot {
  enum class Kind : std::uint8_t { call, vote, decision };

  std::uint64_t group = 0;
  Kind kind = Kind::call;
  std::uint32_t round = 0;
  std::uint32_t number = 0;
  std::int32_t from = 0;
  std::int32_t to = -1;  // or all
  bool works = false;    // the last round's group opened, for the voter or for all
  std::vector<std::int32_t> survivors{};
};

struct StoreRequest {
  enum class Kind : std::uint8_t { set, add, look, await };

  std::uint64_t group = 0;
  std::uint64_t id = 0;  // unique in the sending process; a repeat has the same
  Kind kind = Kind::look;
  std::string key;
  std::string value{};
  std::int64_t amount = 0;
};

struct StoreReply {
  std::uint64_t id = 0;
  std::optional<std::string> value;
};

using Message = std::variant<ForListener, Closed, Failed, Ballot, StoreRequest, StoreReply>;

// The readers throw a `Failure` if the bytes are malformed.

std::string pack(const Card& card);
Card unpack_card(std::string_view bytes);

std::string pack(const Message& message);
Message unpack_message(std::string_view bytes);

/// With its length in front.
std::string framed(const Frame& frame);

/// Takes the frame at the front of `input`, if all of it has come.
std::optional<Frame> take_frame(std::string_view& input);

[[noreturn]] void reject_malformed();

}  // namespace rw::control

// The messages of the TCP store. The file store is a log of the same messages.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace rw::wire {

// For the handshake. The digit is the version.
inline constexpr const char* protocol = "store 2";

inline constexpr std::size_t longest_key = 4096;
inline constexpr std::size_t largest_value = std::size_t{16} << 20;
inline constexpr std::size_t store_capacity = std::size_t{1} << 30;

/// Every request but `cancel` gets one reply with its id, not necessarily in order.
enum class Kind : std::uint8_t {
  set = 1,
  add,     // the value is the amount, in decimal; so is the reply's
  get,     // answered once the key is set
  cancel,  // has the `get` with this id answered now, if it still waits
  done,    // a reply, with the value if there is one
  absent,  // the reply to a cancelled `get`, or to an `add` to what is no counter
  full,    // the reply to a `set` or an `add` for which there is no room
};

/// Encoded as the kind, then the id and the two sizes as 32 little-endian bits, then the bytes.
struct Message {
  Kind kind = Kind::done;
  std::uint32_t id = 0;
  std::string_view key{};
  std::string_view value{};
};

void append(std::string& bytes, const Message& message);

struct Parsed {
  std::optional<Message> message;  // views the input; nothing if it is incomplete or malformed
  std::size_t size = 0;
  bool malformed = false;
};

/// Reads the message that starts `bytes`.
Parsed parse(std::string_view bytes);

/// Throws a `Failure` if either is over its limit.
void check_sizes(std::string_view key, std::string_view value);

/// Adds to a counter kept as decimal text, which starts empty. Nothing if it holds something else
/// or would overflow.
std::optional<std::int64_t> add_to(std::string& counter, std::int64_t amount);

/// Throws the `Failure` for an `add_to` that gave nothing.
[[noreturn]] void refuse_add(std::string_view key);

}  // namespace rw::wire
